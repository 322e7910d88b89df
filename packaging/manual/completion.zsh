#compdef hutch

# The build puts the tables here.

# Takes words, and sources with a colon before them.
_hutch_offer() {
	local item ret=1 store=${XDG_STATE_HOME:-$HOME/.local/state}/hutch/sandboxes
	for item; do
		case $item in
		:files) _files ;;
		:folders) _files -/ ;;
		:command) _command_names -e ;;
		:variables) _parameters -g '*export*' ;;
		:profiles) compadd -- ${XDG_CONFIG_HOME:-$HOME/.config}/hutch/profiles/*.yaml(N:t:r) ;;
		:sandboxes) compadd -- $store/*(N:t) ;;
		:sandbox_paths) compadd -S : -- $store/*(N:t) ;;
		:snapshots) compadd -- $store/$line[1]/snapshots/*(N:t) ;;
		*) compadd -- $item ;;
		esac && ret=0
	done
	return ret
}

# Completes the command that follows the first $1 arguments.
_hutch_inner() {
	if (( $#line > $1 + 1 )); then
		# The command's own completions would run it, or a Makefile, outside the sandbox.
		_hutch_offer :files
	else
		_hutch_offer :command
	fi
}

_hutch_complete() {
	local curcontext=$curcontext state state_descr
	local -a line children after_dashes specs
	local -A opt_args
	_hutch_describe "$1"
	if (( $#after_dashes && $words[(i)--] < CURRENT )); then
		_hutch_offer $after_dashes
		return
	fi
	(( $#specs )) || return 1

	_arguments -C -S : $specs && [[ -z $state ]] && return
	case $state in
	child) _describe command children ;;
	descend) _hutch_complete "${1:+$1 }$line[1]" ;;
	*) return 1 ;;
	esac
}

_hutch_complete ''

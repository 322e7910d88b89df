# Completions for hutch. They need the bash-completion package.
# shellcheck shell=bash

# The build puts the tables here.

# Names from disk must not meet `compgen -W`, which would expand them.
_hutch_add() {
	local word
	for word; do
		[[ $word != "$cur"* ]] || COMPREPLY+=("$word")
	done
}

# Adds the names in folder $1 that end in $2, with $3 in place of that.
_hutch_add_names() {
	local path
	while IFS= read -r path; do
		path=${path##*/}
		[[ $path != *"$2" ]] || _hutch_add "${path%"$2"}$3"
	done < <(compgen -f -- "$1/")
}

# Takes words, and sources with a colon before them.
_hutch_offer() {
	local item store=${XDG_STATE_HOME:-$HOME/.local/state}/hutch/sandboxes
	local -a items
	read -ra items <<<"$1"
	for item in "${items[@]}"; do
		case $item in
		:files) _filedir ;;
		:folders) _filedir -d ;;
		:command) mapfile -tO "${#COMPREPLY[@]}" COMPREPLY < <(compgen -c -- "$cur") ;;
		:variables) mapfile -tO "${#COMPREPLY[@]}" COMPREPLY < <(compgen -e -- "$cur") ;;
		:profiles) _hutch_add_names "${XDG_CONFIG_HOME:-$HOME/.config}/hutch/profiles" .yaml '' ;;
		:sandboxes) _hutch_add_names "$store" '' '' ;;
		:sandbox_paths) _hutch_add_names "$store" '' : ;;
		:snapshots) _hutch_add_names "$store/${given[0]}/snapshots" '' '' ;;
		*) _hutch_add "$item" ;;
		esac
	done
	[[ ${COMPREPLY[*]} != *: ]] || compopt -o nospace

	# Only what bash takes for a file's name gets quoted.
	local IFS=''
	[[ ${COMPREPLY[*]} != *[^[:alnum:]_.:@+-]* ]] || compopt -o filenames
}

_hutch() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword
	_init_completion -n '=:@' || return

	local name='' children flags last_repeats after_dashes has_dashes='' place='' at word
	local -a places given=()
	local -A values
	_hutch_describe ''
	for ((at = 1; ; at++)); do
		word=${words[at]}
		if ((${#given[@]} < ${#places[@]})); then
			place=${places[${#given[@]}]}
		elif ((!last_repeats)); then
			place=''
		fi
		((at < cword)) || break

		if [[ -z $has_dashes && $word == -- ]]; then
			has_dashes=1
		elif [[ -z $has_dashes && $word == -?* ]]; then
			if [[ -n ${values[$word]+set} ]] && ((++at == cword)); then
				_hutch_offer "${values[$word]}"
				return
			fi
		elif [[ -n $children ]]; then
			[[ " $children " == *" $word "* ]] || return
			name=${name:+$name }$word
			_hutch_describe "$name"
		elif [[ $place == *:command* ]]; then
			# The command's own completions would run it, or a Makefile, outside the sandbox.
			_hutch_offer :files
			return
		else
			given+=("$word")
		fi
	done

	if [[ -n $has_dashes && $place == *:command* ]]; then
		_hutch_offer :command
	elif [[ -n $has_dashes ]]; then
		_hutch_offer "${after_dashes:-$place}"
	elif [[ $cur == --*=* ]]; then
		word=${cur%%=*} cur=${cur#*=}
		_hutch_offer "${values[$word]-}"
	elif [[ $cur == -* || -z $children$place ]]; then
		_hutch_offer "$flags"
	else
		_hutch_offer "$children $place"
	fi
}

complete -F _hutch hutch

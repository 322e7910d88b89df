_hutch_begin() { IFS= read -rd '' _hutch_rest; eval "$_hutch_rest"; }; _hutch_begin; while { _hutch_status=$?; _hutch_next; } 2>/dev/null; do for _ in once; do eval "$_hutch_string" 250<&- 251>&-; done; done
# The bash kernel. interpreter_kernel.h has its protocol. The code shares this shell, hence the names.
#
# The first line reads the rest, and then runs the calls. It has to be the first, since bash counts
# the code's lines from that of the eval; and outside a function, or `declare` would make locals.

exec </dev/null 250<&3 251>&4 3<&- 4>&-

_hutch_read() {
	IFS= read -rd '' -u 250 _hutch_string || exit
	[[ -n $_hutch_string ]]
}

_hutch_set_variables() {
	while _hutch_read; do export -- "${_hutch_string?}"; done
	_hutch_names=() _hutch_before=()
	while _hutch_read; do
		_hutch_name=${_hutch_string%%=*}
		[[ $_hutch_name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || continue
		_hutch_names+=("$_hutch_name")
		[[ -z ${!_hutch_name+set} ]] || _hutch_before+=("$_hutch_name=${!_hutch_name}")
		export -- "${_hutch_string?}"
	done
}

_hutch_end_call() {
	[[ ${#_hutch_names[@]} == 0 ]] || unset -v "${_hutch_names[@]}"
	[[ ${#_hutch_before[@]} == 0 ]] || export -- "${_hutch_before[@]}"
	if [[ $_hutch_status != 0 ]]; then
		printf '{"type":"error","name":"ExitStatus","value":"%d","traceback":"exit status %d"}\n' \
			"$_hutch_status" "$_hutch_status" >&251
	fi
	echo >&251
}

# A script has no way to jump out of its functions and loops. With extdebug, a DEBUG trap that fails
# skips the next command, so this one leaves them one by one, until it is back in the first line.
# shellcheck disable=SC2016 # the trap expands them
_hutch_unwind='if [[ $BASH_COMMAND == _hutch_status=* ]]; then trap - DEBUG; shopt -u extdebug
	elif [[ ${FUNCNAME-} ]]; then return 130; else ! continue 1000; fi'

_hutch_next() {
	trap : INT
	[[ -z ${_hutch_has_run-} ]] || _hutch_end_call
	_hutch_has_run=1
	_hutch_set_variables
	_hutch_read
	trap 'shopt -s extdebug; trap "$_hutch_unwind" DEBUG' INT
}

_hutch_read

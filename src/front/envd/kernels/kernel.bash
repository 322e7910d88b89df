# The bash kernel. interpreter_kernel.h has its protocol. The code shares this shell, hence the names.
# shellcheck shell=bash

exec 250<&3 251>&4 3<&- 4>&-

_hutch_read() {
	IFS= read -r -d '' -u 250 _hutch_string || exit
	[[ -n $_hutch_string ]]
}

_hutch_set_variables() {
	while _hutch_read; do export -- "${_hutch_string?}"; done
	_hutch_names=() _hutch_before=()
	while _hutch_read; do
		_hutch_name=${_hutch_string%%=*}
		[[ $_hutch_name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || _hutch_name=_hutch_none
		_hutch_names+=("$_hutch_name")
		[[ -z ${!_hutch_name+set} ]] || _hutch_before+=("$_hutch_name=${!_hutch_name}")
		export -- "${_hutch_string?}"
	done
}

_hutch_end_call() {
	trap : INT
	[[ ${#_hutch_names[@]} == 0 ]] || unset -v "${_hutch_names[@]}"
	[[ ${#_hutch_before[@]} == 0 ]] || export -- "${_hutch_before[@]}"
	if [[ $_hutch_status != 0 ]]; then
		printf '{"type":"error","name":"ExitStatus","value":"%d","traceback":"exit status %d"}\n' \
			"$_hutch_status" "$_hutch_status" >&251
	fi
	echo >&251
}

trap : INT
_hutch_read
while :; do
	_hutch_set_variables
	_hutch_read || :
	eval "$_hutch_string" </dev/null 250<&- 251>&-
	_hutch_status=$?
	_hutch_end_call
done

#!@BASH@ -p
# Written by `tidegate init`: the host's shell. With -p, this script reads no start-up file.
shell=@BASH_WORD@
@PREPARE@
[[ $# == 2 && $1 == -c && -x @TIDEGATE@ ]] && TIDEGATE_COMMAND=$2 exec @TIDEGATE@ shim @HOST@ "$shell" -c ""
exec "$shell" "$@"

#!@BASH@ -p
# Written by `tidegate init`: the host's shell. With -p, this script reads no start-up file.
shell=@BASH_WORD@
@PREPARE@
[ -x @TIDEGATE@ ] && exec @TIDEGATE@ shim @HOST@ bound "$shell" "$@"
exec "$shell" "$@"

# Written by `tidegate init`. Bash reads this file, as BASH_ENV, before it runs the host's command.
if @IS_TOOL_CALL@; then
    unset BASH_ENV
    if [ -x @TIDEGATE@ ] && [ ! -t 1 ]; then
        # A profile has run by now. The next shell takes over what it defined, instead of running it again.
        if compgen -A function >/dev/null; then
            exec 9< <(echo 'exec 9<&-; unset BASH_ENV; shopt -s extglob'; declare -f; shopt -p extglob)
            export BASH_ENV=/dev/fd/9
        fi
        exec @TIDEGATE@ shim @HOST@ @MODE@ "$BASH" --norc -c "$BASH_EXECUTION_STRING" "$0" "$@"
    fi
fi

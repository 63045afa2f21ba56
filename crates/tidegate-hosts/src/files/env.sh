# Written by `tidegate init`. Bash reads this file, as BASH_ENV, before it runs the host's command.
if @IS_TOOL_CALL@; then
    unset BASH_ENV
    if [ -x @TIDEGATE@ ]; then
        # A profile has run by now. The next shell takes over what it defined, instead of running it again.
        if shopt -q login_shell && compgen -A function >/dev/null; then
            exec 9< <(echo 'exec 9<&-; unset BASH_ENV; shopt -s extglob'; declare -f; shopt -p extglob)
            export BASH_ENV=/dev/fd/9
        fi
        TIDEGATE_COMMAND=$BASH_EXECUTION_STRING exec @TIDEGATE@ shim @HOST@ "$BASH" -c "" "$0" "$@"
    fi
fi

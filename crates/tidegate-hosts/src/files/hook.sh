#!/bin/sh
# Written by `tidegate init`: the host's hook. It never fails, as a failing hook can block a tool.
[ -x @TIDEGATE@ ] && exec @TIDEGATE@ hook @HOST@
exit 0

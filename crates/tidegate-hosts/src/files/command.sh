#!/bin/sh
# Written by `tidegate init`: the `tidegate` at the end of a command's PATH, for the recall that notices name.
exec @TIDEGATE@ "$@"

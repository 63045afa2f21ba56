"""The Python side of python.rs: executes each line of stdin, and says when it is done."""

import sys
from pathlib import Path

import tidegate

small = "test result: ok. 12 passed; 0 failed; 0 ignored\n" * 4
path = Path("input")
tool = tidegate.bounded(lambda: small)

for statement in sys.stdin:
    exec(statement)
    print("done", flush=True)

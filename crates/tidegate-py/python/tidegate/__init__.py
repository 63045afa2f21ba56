"""Bounded, truthful and recoverable tool results for LLM agents.

>>> import tidegate
>>> tidegate.cap("what fits is left alone").text
'what fits is left alone'
>>> ran = tidegate.run("seq 1000000")
>>> ran.truncated and ran.tokens <= 10_000
True
>>> tidegate.recall(ran.id, lines="500000:500000").text
'500000\\n'
"""

from ._decorator import bounded
from ._errors import (
    AccountsError,
    BudgetError,
    CommandNotFoundError,
    RecallError,
    RunError,
    SettingsError,
    TidegateError,
    ToolError,
    UnknownIdError,
)
from ._functions import arun, cap, capture, count, recall, recall_raw, run, save
from ._gate import Gate
from ._ledger import Ledger
from ._native import VERSION, Answer, Bounded, Cut, Pending, Ran, Recorder, Turn
from ._tools import Definition, Toolbox, recall_tool

__version__ = VERSION

__all__ = [
    "AccountsError",
    "Answer",
    "Bounded",
    "BudgetError",
    "CommandNotFoundError",
    "Cut",
    "Definition",
    "Gate",
    "Ledger",
    "Pending",
    "Ran",
    "RecallError",
    "Recorder",
    "RunError",
    "SettingsError",
    "TidegateError",
    "ToolError",
    "Toolbox",
    "Turn",
    "UnknownIdError",
    "arun",
    "bounded",
    "cap",
    "capture",
    "count",
    "recall",
    "recall_raw",
    "recall_tool",
    "run",
    "save",
]

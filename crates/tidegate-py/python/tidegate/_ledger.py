"""An agent's budget."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from . import _native
from ._errors import SettingsError
from ._gate import Gate, Limit, default_gate
from ._native import Bounded, Pending, Turn
from ._values import media_tokens

# The version of what `to_json` writes. docs/formats.md describes it.
VERSION = 1


class Ledger:
    """The account of one agent: its spend and its context window.

    Iterating gives each `Turn`: working turns while they are affordable, then the report's turn. In each,
    send the request, `settle` it, run the tools and `admit` their results. It can be pickled, or saved
    with `to_json`, at any point of a run.

    Args:
        opening: All that the first request sends: system prompt, tool definitions and task.
        run: The name of a budget to share with ledgers and workers in other processes, or with `accounts`
            on other machines. Such a ledger cannot be saved. `close` it, or use it in a `with`.
        gate: The gate whose limits and store are used.
        **limits: Limits such as `budget` and `context_window`. There is no default budget. With a
            `price`, such as `(3, 0.30, 15)`, it may be in dollars: `budget="$2"`.

    Raises:
        BudgetError: The budget or the window would not last for a few turns and a report.
        AccountsError: The accounts of the `run` cannot be used.
    """

    def __init__(
        self, opening: str, *, run: str | None = None, gate: Gate | None = None, **limits: Limit
    ) -> None:
        self._gate = _gate_for(gate, limits, run)
        self._native = _native.Ledger(self._gate._native, _new_id(), opening, None, [], run)

    @classmethod
    def resumed(
        cls,
        opening: str,
        past: Iterable[tuple[str, Sequence[str]]],
        *,
        stub: str | None = None,
        run: str | None = None,
        gate: Gate | None = None,
        **limits: Limit,
    ) -> Ledger:
        """Opens a new account for a conversation that has had turns since its `opening`.

        Each of `past` is a reply and the results that followed it. `stub` is as for `will_fold`.
        """
        gate = _gate_for(gate, limits, run)
        sizes = [(gate.count(reply), list(map(gate.count, results))) for reply, results in past]
        return cls._of(gate, _native.Ledger(gate._native, _new_id(), opening, stub, sizes, run))

    @classmethod
    def _of(cls, gate: Gate, native: _native.Ledger) -> Ledger:
        ledger = object.__new__(cls)
        ledger._gate, ledger._native = gate, native
        return ledger

    @classmethod
    def _restored(cls, gate: Gate, account: str) -> Ledger:
        return cls._of(gate, _native.Ledger.restore(gate._native, account))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._restored, (_gate_of(self._gate_state()), self._native.save())

    def _gate_state(self) -> dict[str, Any]:
        """Without `accounts`, which may hold a password and is of no use to a saved ledger."""
        state = self._gate.__getstate__()
        return {**state, "limits": [choice for choice in state["limits"] if choice[1] != "accounts"]}

    def close(self) -> None:
        """Gives back what it holds of a shared run. An open turn or child is charged in full."""
        self._native.close()

    def __enter__(self) -> Ledger:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def to_json(self) -> str:
        """The account, its open turn and its gate's limits. A function that counts tokens is left out."""
        gate = {**self._gate_state(), "tokenizer": None}
        return json.dumps({"version": VERSION, "gate": gate, "account": json.loads(self._native.save())})

    @classmethod
    def from_json(cls, saved: str | bytes, *, gate: Gate | None = None) -> Ledger:
        """What `to_json` saved. A `gate` replaces the saved one, as is needed for a tokenizer of your own."""
        try:
            state = json.loads(saved)
            if state["version"] != VERSION:
                raise ValueError(f"the ledger has version {state['version']}, which needs a newer tidegate")
            return cls._restored(gate or _gate_of(state["gate"]), json.dumps(state["account"]))
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise ValueError(f"this is no saved ledger: {error!r}") from error

    def __iter__(self) -> Iterator[Turn]:
        return iter(self.reserve, None)

    def reserve(self) -> Turn | None:
        """Permission for the next request: working turns while they last, then the report, then `None`."""
        return self._native.reserve(False)

    def reserve_report(self) -> Turn | None:
        """Permission for the report now, as when a step limit or a deadline has ended the work."""
        return self._native.reserve(True)

    def settle(
        self,
        turn: Turn,
        reply: str,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cached_tokens: int | None = None,
    ) -> int:
        """Charges a request, and returns the charge.

        Args:
            turn: The turn that the request was sent in.
            reply: The model's text and tool calls, which are counted where the provider gave no usage.
            input_tokens: All input that the provider billed, cached or not.
            output_tokens: All output, reasoning included.
            cached_tokens: The part of the input that was read from the provider's cache.
        """
        if (input_tokens is None) != (output_tokens is None):
            raise ValueError("give both input_tokens and output_tokens, or neither")
        return self._native.settle(turn, reply, (input_tokens or 0, cached_tokens or 0, output_tokens or 0))

    def release(self, turn: Turn) -> None:
        """Ends a turn whose request was not billed."""
        self._native.release(turn)

    def forfeit(self, turn: Turn) -> int:
        """Charges the input of a request that was sent but never answered, and returns the charge."""
        return self._native.forfeit(turn)

    def affordable_calls(self, asked: int) -> int:
        """How many of a reply's `asked` calls to run. Answer the others with a word, and admit those too."""
        return self._native.affordable_calls(asked)

    def admit(self, results: Iterable[object]) -> list[Bounded]:
        """Bounds one turn's results, in order, at sizes that the turn, the budget and the window allow.

        Each is a tool's `Answer`, a captured `Pending`, text, bytes, an open file, a generator, or plain
        data, which is shown as JSON. A path is shown as its name. A warning that is due rides on the largest.
        """
        if isinstance(results, str | bytes | Mapping):
            raise TypeError("admit takes all the results of a turn: put a single one in a list")
        return self._native.admit([self._pending(result) for result in results])

    def _pending(self, result: object) -> Pending:
        if isinstance(result, Bounded):
            raise TypeError(
                "this result's size is settled: use capture instead of cap, or the exec tool for run"
            )
        return result if isinstance(result, Pending) else self._gate._capture_result(result)

    def add(self, message: str) -> None:
        """Records a message that is no tool result, such as the user's next question."""
        self._native.add(message)

    def add_media(self, media: bytes | str | Mapping[str, Any]) -> int:
        """Records an image or a file, as bytes, base64, a URL or a content block. Returns its tokens."""
        tokens = media_tokens(media)
        self._native.add_tokens(tokens)
        return tokens

    def remove(self, tokens: int) -> None:
        """Records that the history has been made shorter by `tokens`."""
        self._native.remove(tokens)

    def recount(self, tokens: int) -> None:
        """Records that the history was rewritten, as by a compaction, and that a request now has `tokens`."""
        self._native.recount(tokens)

    def will_fold(self, stub: str) -> None:
        """Says that you replace old results by a text like `stub` whenever `fold_due` tells you to."""
        self._native.will_fold(stub)

    def fold_due(self) -> int | None:
        """If a fold is due before the next `reserve`, the number of latest turns that keep their results."""
        return self._native.fold_due(False)

    def fold_due_for_report(self) -> int | None:
        """The same, before `reserve_report`."""
        return self._native.fold_due(True)

    def folded(self, spared: int, freed: int) -> None:
        """Records a fold that spared so many turns, and made the history shorter by `freed` tokens."""
        self._native.folded(spared, freed)

    def narrow_window(self, tokens: int) -> bool:
        """Keeps to a window that the provider has named. False if it is no narrower, or is too small."""
        return self._native.narrow_window(tokens)

    def lower_max_reply(self, tokens: int) -> bool:
        """Holds replies to a bound that the provider has named. False if it is no lower, or is too low."""
        return self._native.lower_max_reply(tokens)

    def spawn(
        self, opening: str, *, budget: int | str | None = None, among: int = 1, **limits: Limit
    ) -> Ledger:
        """Opens the account of a child, one of `among` that are still to be started in this turn.

        Without a `budget` it gets an equal share of what this agent can spare.
        """
        return self._spawn(self._gate._for(limits, "Ledger"), opening, budget, among)

    def _spawn(self, gate: Gate, opening: str, budget: int | str | None, among: int) -> Ledger:
        gate = gate._for({"budget": "none" if budget is None else budget}, "Ledger")
        return self._of(gate, self._native.spawn(gate._native, _new_id(), opening, among))

    def join(self, child: Ledger) -> None:
        """Closes a child's account: its spend becomes this agent's, and the rest of its budget returns."""
        self._native.join(child._native)

    @property
    def turn(self) -> Turn | None:
        """The turn that is open, as after a restore in the middle of a request."""
        return self._native.figures()["turn"]

    @property
    def run(self) -> str | None:
        """The name of its shared run. There `budget` is the run's, and `left` is this agent's share."""
        return self._native.figures()["run"]

    @property
    def outage(self) -> str | None:
        """Why the accounts of its run cannot be used, while it goes on within what it holds."""
        return self._native.figures()["outage"]

    @property
    def budget(self) -> int | None:
        """The budget, if there is one in tokens."""
        return self._native.figures()["budget"]

    @property
    def budget_usd(self) -> float | None:
        """The budget, if there is one in dollars."""
        return self._native.figures()["budget_usd"]

    @property
    def spent(self) -> int:
        """What this agent and its joined children have spent."""
        return self._native.figures()["spent"]

    @property
    def left(self) -> int | None:
        """What is neither spent nor lent to a child, if there is a budget in tokens."""
        return self._native.figures()["left"]

    @property
    def cost(self) -> float | None:
        """The dollars that this agent and its joined children have spent, if there is a price."""
        return self._native.figures()["cost"]

    @property
    def left_usd(self) -> float | None:
        """What is neither spent nor lent to a child, if there is a budget in dollars."""
        return self._native.figures()["left_usd"]

    @property
    def context(self) -> int:
        """The estimate of the next request's input."""
        return self._native.figures()["context"]

    @property
    def warned(self) -> bool:
        """Whether a warning of the budget or of the window stands."""
        return self._native.figures()["warned"]

    @property
    def crowded(self) -> bool:
        """Whether the context window is so full that it is time to shorten the history."""
        return self._native.figures()["crowded"]

    @property
    def exhausted(self) -> bool:
        """Whether the budget affords no further working turn."""
        return self._native.figures()["exhausted"]


def _gate_for(gate: Gate | None, limits: dict[str, Limit], run: str | None) -> Gate:
    if run is None and limits.get("accounts") is not None:
        raise SettingsError("accounts has no effect without a run")
    return (gate or default_gate())._for(limits, "Ledger")


def _gate_of(state: dict[str, Any]) -> Gate:
    gate = object.__new__(Gate)
    gate.__setstate__(state)
    return gate


def _new_id() -> str:
    return os.urandom(8).hex()

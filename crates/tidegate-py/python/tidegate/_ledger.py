"""An agent's budget."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from . import _native
from ._gate import Gate, Limit, Output, default_gate
from ._native import Bounded, Pending, Turn


class Ledger:
    """The account of one agent: its spend and its context window.

    Iterating gives each `Turn`: working turns while they are affordable, then the report's turn. In each,
    send the request, `settle` it, run the tools and `admit` their results.

    Args:
        opening: All that the first request sends: system prompt, tool definitions and task.
        gate: The gate whose limits and store are used.
        **limits: Limits such as `budget` and `context_window`. There is no default budget. With a
            `price`, such as `(3, 0.30, 15)`, it may be in dollars: `budget="$2"`.

    Raises:
        BudgetError: The budget or the window would not last for a few turns and a report.
    """

    def __init__(self, opening: str, *, gate: Gate | None = None, **limits: Limit) -> None:
        self._gate = (gate or default_gate())._for(limits, "Ledger")
        self._native = _native.Ledger(self._gate._native, opening)

    def __iter__(self) -> Iterator[Turn]:
        return iter(self.reserve, None)

    def reserve(self) -> Turn | None:
        """Leave for the next request: working turns while they last, then the report, then `None`."""
        return self._native.reserve(False)

    def reserve_report(self) -> Turn | None:
        """Leave for the report now, as when a step limit or a deadline has ended the work."""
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

    def admit(self, results: Iterable[Pending | Output]) -> list[Bounded]:
        """Bounds one turn's results, in order, at sizes that the turn, the budget and the window allow.

        Each is a tool's `Answer`, a captured `Pending`, or anything that `cap` takes. A warning that is due
        rides on the largest.
        """
        if isinstance(results, str | bytes):
            raise TypeError("admit takes all the results of a turn: put a single one in a list")
        return self._native.admit([self._pending(result) for result in results])

    def _pending(self, result: Pending | Output) -> Pending:
        if isinstance(result, Bounded):
            raise TypeError(
                "this result's size is settled: use capture instead of cap, or the exec tool for run"
            )
        return result if isinstance(result, Pending) else self._gate.capture(result)

    def add(self, message: str) -> None:
        """Records a message that is no tool result, such as the user's next question."""
        self._native.add(message)

    def remove(self, tokens: int) -> None:
        """Records that the history has been made shorter by `tokens`."""
        self._native.remove(tokens)

    def spawn(
        self, opening: str, *, budget: int | str | None = None, among: int = 1, **limits: Limit
    ) -> Ledger:
        """Opens the account of a child, one of `among` that are still to be started in this turn.

        Without a `budget` it gets an equal share of what this agent can spare.
        """
        child = object.__new__(Ledger)
        child._gate = self._gate._for({"budget": "none" if budget is None else budget, **limits}, "Ledger")
        child._native = self._native.spawn(child._gate._native, opening, among)
        return child

    def join(self, child: Ledger) -> None:
        """Closes a child's account: its spend becomes this agent's, and the rest of its budget returns."""
        self._native.join(child._native)

    @property
    def spent(self) -> int:
        """What this agent and its joined children have spent."""
        return self._native.state()[0]

    @property
    def left(self) -> int | None:
        """What is neither spent nor lent to a child, if there is a budget in tokens."""
        return self._native.state()[1]

    @property
    def cost(self) -> float | None:
        """The dollars that this agent and its joined children have spent, if there is a price."""
        return self._native.money()[0]

    @property
    def left_usd(self) -> float | None:
        """What is neither spent nor lent to a child, if there is a budget in dollars."""
        return self._native.money()[1]

    @property
    def context(self) -> int:
        """The estimate of the next request's input."""
        return self._native.state()[2]

    @property
    def warned(self) -> bool:
        """Whether a warning of the budget or of the window stands."""
        return self._native.state()[3]

    @property
    def crowded(self) -> bool:
        """Whether the context window is so full that it is time to shorten the history."""
        return self._native.state()[4]

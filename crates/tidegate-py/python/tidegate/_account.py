"""What the framework adapters share: one run's ledger, led through a history that the framework owns.

An adapter translates its messages to `Entry`, and what comes back to its own types. Sizes, warnings and the
time for the report are all decided by the ledger.
"""

from __future__ import annotations

import contextlib
import json
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from ._errors import BudgetError, SettingsError
from ._gate import Gate, Limit, default_gate
from ._ledger import Ledger
from ._native import Bounded, Turn
from ._tools import RECALL, Toolbox

T = TypeVar("T")

KEY = "tidegate"
"""The name under which an account is kept in a framework's state."""
VERSION = 1
# The least bound on a reply that a ledger takes, and the least budget for thinking that Anthropic does.
LEAST_REPLY = 1024

CALLER: ContextVar[Account | None] = ContextVar("tidegate_caller", default=None)
"""The run whose tool is being called. An agent that starts inside that call is its child."""


class UnfundedError(BudgetError):
    """A child cannot be paid for. Its parent's model is told so, and goes on."""


@dataclass
class Entry:
    """A message, as its model reads it."""

    text: str
    media: Sequence[Any] = ()
    tool: str | None = None
    """Set for a tool's result, which is all that may be cut."""


@dataclass
class Shown:
    """How a result is to change."""

    text: str
    is_addition: bool
    """The result stays as it is, and `text` is a note to follow it."""

    def after(self, original: str) -> str:
        """The new text of a result that is one text."""
        if not self.is_addition:
            return self.text
        return original + ("\n" if original and not original.endswith("\n") else "") + self.text

    def among(self, blocks: Sequence[T], is_text: Callable[[T], bool], block: Callable[[str], T]) -> list[T]:
        """The new blocks of a result. A cut stands for all its text, in the place of the first."""
        if self.is_addition:
            return [*blocks, block(self.text)]
        first = next((at for at, one in enumerate(blocks) if is_text(one)), 0)
        return [*blocks[:first], block(self.text), *(one for one in blocks[first:] if not is_text(one))]


class Policy:
    """An adapter's arguments, checked where they are given. All its runs share it."""

    def __init__(
        self, gate: Gate | None, recall_tool: str | None, max_steps: int | None, limits: dict[str, Limit]
    ) -> None:
        if max_steps is not None and not (isinstance(max_steps, int) and max_steps >= 0):
            raise SettingsError(f"max_steps cannot be `{max_steps}`: it must be a whole number")
        self.gate = (gate or default_gate())._for(limits, "adapter")
        self.recall_name = recall_tool or self.gate._native.recall_tool or RECALL
        self.gate._native = self.gate._native.with_recall_tool(self.recall_name)
        self._tools = Toolbox("/", gate=self.gate)
        self.recall_definition = next(tool for tool in self._tools.definitions() if tool.name == RECALL)
        empty = Ledger("", gate=self.gate)
        self.budget, self.budget_usd, self.max_steps = empty.budget, empty.budget_usd, max_steps
        has_window = self.gate.limits["context_window"] != "none"
        self.paces = has_window or (self.budget, self.budget_usd, max_steps) != (None, None, None)
        self.names_max_reply = any(name == "max_reply_tokens" for _, name, _ in self.gate._native.choices())

    def recall(self, **arguments: Any) -> str:
        """The recall tool."""
        return self._tools.call(RECALL, arguments).text

    def recall_json(self, arguments: str) -> str:
        return self._tools.call(RECALL, arguments).text


class Account:
    """One run of one agent.

    Before each request come `open` or `take_in`, then `review` and `reserve`. After it comes `settle`.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        caller = CALLER.get()
        self.parent: Account | None = caller if caller and caller.is_calling and caller.paces else None
        self.paces: bool = policy.paces or self.parent is not None
        """If not, results are bounded, and requests are left alone."""
        self._ledger: Ledger | None = None
        self.steps = 0
        self.calls: int = 0
        """The tool calls of the latest reply."""
        self.length = 0
        """The messages of the latest request."""
        self.preamble_tokens = 0
        self.ended: bool = False
        self._lock = threading.RLock()
        self._started = 0
        self.refusal: str | None = None
        """Why a child was not started in this turn."""
        self._children: dict[str, Account] = {}
        self.joined: dict[str, str] = {}
        """The ledgers of the children that have ended in this turn, by id."""

    @property
    def is_open(self) -> bool:
        return self._ledger is not None

    @property
    def ledger(self) -> Ledger:
        assert self._ledger is not None, "an account is opened by its first request"
        return self._ledger

    @property
    def is_calling(self) -> bool:
        """Whether its tools are running, and not, say, its guardrails."""
        return self.calls > 0 and not self.ended

    def save(self) -> str:
        """All that `restore` needs, as JSON."""
        self.join_ended()
        state = {name: getattr(self, name) for name in _SAVED}
        return json.dumps({"version": VERSION, **state, "ledger": self.ledger._native.save()})

    @classmethod
    def restore(cls, policy: Policy, saved: str, *, is_copy: bool = False) -> Account:
        """A saved run, to go on. Unless it `is_copy`, a child is known to its parent again."""
        state, account = json.loads(saved), cls(policy)
        if state["version"] != VERSION:
            raise ValueError(
                f"the run's account has version {state['version']}, which needs a newer tidegate"
            )
        vars(account).update({name: state[name] for name in _SAVED})
        account._ledger = Ledger._restored(policy.gate, state["ledger"])
        parent = account.parent
        if parent and not is_copy and parent.id == account.ledger._native.figures()["parent"]:
            with parent._lock:
                parent._children[account.id] = account
        else:
            account.parent = None
        return account

    @staticmethod
    def has_ended(saved: str) -> bool:
        return bool(json.loads(saved).get("ended"))

    @property
    def id(self) -> str:
        return self.ledger._native.figures()["id"]

    def open(
        self, preamble: str, history: Sequence[Entry], start: int, own_max_reply: int | None
    ) -> dict[int, Shown]:
        """Takes in a run's first request, and says how its results are to change, by their places.

        The results from `start` on are new. Earlier ones stay as they are if they can.
        """
        gate = self.policy.gate
        if own_max_reply and not self.policy.names_max_reply:
            gate = gate.with_limits(max_reply_tokens=max(own_max_reply, LEAST_REPLY))
        tools = {at: entry.tool for at, entry in enumerate(history) if entry.tool is not None}
        cut = {at for at, tool in tools.items() if at >= start or not self._may_stay(tool, history[at].text)}

        def open_without(places: set[int]) -> None:
            texts = (entry.text for at, entry in enumerate(history) if at not in places)
            opening = "\n".join([preamble, *texts]) if self.paces else ""
            self._ledger = (
                self.parent._lend(self, gate, opening) if self.parent else Ledger(opening, gate=gate)
            )

        try:
            open_without(cut)
        except BudgetError:
            if len(cut) == len(tools):
                raise
            open_without(cut := set(tools))
        self.preamble_tokens = gate.count(preamble)
        return self._admit(dict(enumerate(history)), sorted(cut))

    def _may_stay(self, tool: str, text: str) -> bool:
        # The model may have asked recall for more than the cap.
        return tool == self.policy.recall_name or self.policy.gate._native.fits(tool, text)

    def fits_as(self, spelling: str, entry: Entry) -> bool:
        """Whether a result that was admitted whole may go in another `spelling`, which is then paid for."""
        gate = self.policy.gate
        if fits := gate._native.fits(entry.tool or "", spelling):
            self.ledger._native.add_tokens(max(gate.count(spelling) - gate.count(entry.text), 0))
        return fits

    def take_in(self, new: Mapping[int, Entry]) -> dict[int, Shown]:
        """Takes in what has followed the latest reply, and says how its results are to change."""
        self.join_ended()
        self._started, self.joined, self.refusal = 0, {}, None
        for entry in new.values():
            if entry.tool is None and self.paces:
                self.ledger.add(entry.text)
        return self._admit(new, [at for at, entry in new.items() if entry.tool is not None])

    def _admit(self, entries: Mapping[int, Entry], places: Sequence[int]) -> dict[int, Shown]:
        # Media pass whole, so they are paid for first, and the text shares what is left.
        for entry in entries.values() if self.paces else ():
            for media in entry.media:
                self.ledger.add_media(media)
        capture = self.policy.gate._capture_result
        results = self.ledger.admit([capture(entries[at].text, entries[at].tool or "") for at in places])
        changes = {at: _change(entries[at].text, result) for at, result in zip(places, results, strict=True)}
        return {at: change for at, change in changes.items() if change}

    def review(
        self, preamble: str, length: int, start: int | None, history: Callable[[], Sequence[Entry]]
    ) -> None:
        """Notices a longer system prompt or more tools, and a history that someone has shortened.

        It has `length` messages, and the latest reply ends at `start`. If a server holds it, that is `None`.
        """
        tokens = self.policy.gate.count(preamble)
        if start is not None and 0 < self.length >= start:
            entries = history()
            self.ledger.recount(tokens + self.policy.gate.count("\n".join(entry.text for entry in entries)))
            for media in [media for entry in entries for media in entry.media]:
                self.ledger.add_media(media)
        elif tokens > self.preamble_tokens:
            self.ledger._native.add_tokens(tokens - self.preamble_tokens)
        self.preamble_tokens, self.length = tokens, length

    def reserve(self, *, is_last: bool) -> Turn:
        """Permission for a request. `is_last` if the framework will allow no other.

        Raises:
            BudgetError: The report has been given, or not even that can be paid for.
        """
        if self.ledger.turn:
            self.ledger.forfeit(self.ledger.turn)
        most = self.policy.max_steps
        is_due = (is_last and self.steps > 0) or (most is not None and self.steps >= most)
        turn = self.ledger.reserve_report() if is_due else self.ledger.reserve()
        if turn is None:
            error = UnfundedError if self.parent else BudgetError
            raise error(
                f"no further request is allowed after {self.steps} of them and {self.ledger.spent:,} tokens: "
                "the report has been asked for, or cannot be paid for"
            )
        return turn

    def max_reply(self, turn: Turn, own: int | None) -> int | None:
        """The bound to put on the reply in place of the agent's `own`, if another is needed."""
        ledger = self.ledger
        is_limited = any(
            [ledger.budget, ledger.budget_usd, ledger.warned, turn.notice, self.policy.names_max_reply]
        )
        return turn.max_reply if is_limited and turn.max_reply < (own or math.inf) else None

    def settle(self, reply: str, calls: int, usage: tuple[int, int, int]) -> None:
        """Charges a reply. `usage` is all input, its cached part and the output, or zeros."""
        self.steps, self.calls = self.steps + 1, calls
        # A reply that is rejected and asked for again has no turn of its own.
        turn = self.paces and (self.ledger.turn or self.ledger.reserve())
        if turn:
            self.ledger.settle(
                turn, reply, input_tokens=usage[0], cached_tokens=usage[1], output_tokens=usage[2]
            )

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        """Agents that start in here share this run's budget."""
        token = CALLER.set(self)
        try:
            yield
        finally:
            CALLER.reset(token)

    def _lend(self, child: Account, gate: Gate, opening: str) -> Ledger:
        """An equal share among this turn's calls, or the child's own budget if that is less."""
        with self._lock:
            self.join_ended()
            among, own = max(self.calls - self._started, 1), child.policy
            try:
                lent = self.ledger._spawn(gate, opening, None, among)
                is_less = (own.budget or math.inf) < (lent.budget or math.inf)
                if lent.budget_usd or (own.budget_usd and not lent.budget):
                    is_less = (own.budget_usd or math.inf) < (lent.budget_usd or math.inf)
                if is_less:
                    self.ledger.join(lent)
                    lent = self.ledger._spawn(gate, opening, gate.limits["budget"], among)
            except BudgetError as error:
                self.refusal = f"the sub-agent was not started: {error}"
                raise UnfundedError(self.refusal) from error
            child._ledger = lent
            self._started += 1
            self._children[child.id] = child
            return lent

    def join_ended(self, *, even_running: bool = False) -> None:
        """Charges the children that have ended, and takes back what they have left."""
        with self._lock:
            for id, child in list(self._children.items()):
                if child.ended or even_running:
                    child.join_ended()
                    self.join(id, self._children.pop(id).ledger._native.save())

    def join(self, id: str, ledger: str) -> None:
        """Charges a child by its saved ledger, once."""
        if id not in self.joined:
            self.joined[id] = ledger
            self.ledger.join(Ledger._restored(self.policy.gate, ledger))


_SAVED = ("paces", "steps", "calls", "length", "preamble_tokens", "ended")


def _change(text: str, result: Bounded) -> Shown | None:
    if result.text == text:
        return None
    note = Shown(result.notes, is_addition=True)
    return note if note.after(text) == result.text else Shown(result.text, is_addition=False)


def said_before(turn: Turn) -> str:
    """The user message that a request is to end with, if any."""
    return "\n".join(filter(None, [turn.notice, turn.report_prompt]))


def within(thinking: object, max_reply: int) -> dict[str, Any] | None:
    """Anthropic's setting for thinking, if its budget must fall to stay under the bound on a reply."""
    if not isinstance(thinking, Mapping) or thinking.get("budget_tokens", 0) < max_reply:
        return None
    if max_reply <= LEAST_REPLY:
        return {"type": "disabled"}
    return {**thinking, "budget_tokens": max(max_reply // 2, LEAST_REPLY)}

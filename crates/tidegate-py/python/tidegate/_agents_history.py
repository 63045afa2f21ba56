"""What a model of the OpenAI Agents SDK is sent.

The SDK keeps the tools' own outputs in its items and sessions. So what the model was shown is remembered
here, and put in their place in each request.
"""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence

from . import _agents_items as items
from ._account import Account, Entry, Shown
from ._agents_items import Item, Place
from ._values import as_json

# The text that is remembered from earlier runs, in characters.
MOST_REMEMBERED = 16 << 20
# All that the SDK tells a model of an exception.
HIDDEN_ERROR = "An error occurred while running the tool."


class Memory:
    """What earlier runs were shown, so that a conversation that goes on in this process is sent the same."""

    def __init__(self) -> None:
        self._shown: OrderedDict[str, Shown] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: str) -> Shown | None:
        return self._shown.get(key)

    def keep(self, shown: dict[str, Shown]) -> None:
        with self._lock:
            for key, one in shown.items():
                old = self._shown.pop(key, None)
                self._size += len(one.text) - (len(old.text) if old else 0)
                self._shown[key] = one
            while self._size > MOST_REMEMBERED:
                self._size -= len(self._shown.popitem(last=False)[1].text)


class History:
    """The edits to one run's requests."""

    def __init__(self, account: Account, memory: Memory, shown: dict[str, Shown]) -> None:
        self._account, self._memory = account, memory
        self.shown = shown
        """The changes to results, and the messages of ours that follow an item, by the item's key."""
        self.values: dict[str, object] = {}
        """What this turn's tools have returned, by the ids of their calls."""
        self._digests: dict[str, str] = {}
        self._end = ""
        """The key for a message of ours at the end of the latest request."""

    def edited(self, given: Sequence[Item], preamble: str, own_max_reply: int | None) -> list[Item]:
        """Admits the new results among the items of a request, and returns the items to send."""
        account, history, places = self._account, list(given), items.places_in(given)
        replies = (n for n in range(len(places), 0, -1) if items.is_of_model(given[places[n - 1].at]))
        start = next(replies, 0)
        names = {item.get("call_id"): item.get("name", "") for item in given if items.is_call(item)}
        keys = [self._key(given[place.at], place) for place in places]
        said = {n: self._earlier(f"{n} {keys[n - 1]}") for n in range(1, start)}
        for place, key in zip(places[:start], keys, strict=False):
            if shown := self._earlier(key):
                history[place.at] = items.changed(history[place.at], place, shown)

        def entry(place: Place) -> Entry:
            id = given[place.at].get("call_id", "")
            return items.entry_of(history[place.at], place, names.get(id, ""), self.values.get(id))

        new = {n: entry(places[n]) for n in range(start if account.is_open else 0, len(places))}
        for one in new.values():
            if one.text == HIDDEN_ERROR and account.refusal:
                one.text = account.refusal
        if account.is_open:
            changes = account.take_in(new)
        else:
            changes = account.open(preamble, list(new.values()), start, own_max_reply)
        for n, one in new.items():
            place = places[n]
            if shown := self._change(items.content_of(history[place.at], place), one, changes.get(n)):
                self.shown[keys[n]] = shown
                history[place.at] = items.changed(history[place.at], place, shown)
        self.values.clear()
        if account.paces:
            # With `previous_response_id` the server holds the history, and no reply is among the items.
            account.review(preamble, len(places), start or None, lambda: list(map(entry, places)))
        for n, message in reversed(said.items()):
            if message and items.is_of_model(given[places[n].at]):
                history.insert(places[n].at, _user_message(message.text))
        self._end = f"{len(keys)} {keys[-1] if keys else ''}"
        return history

    def say(self, text: str) -> Item:
        """A message for the end of the latest request, which later ones will have in the same place."""
        self.shown[self._end] = Shown(text, is_addition=True)
        return _user_message(text)

    def _change(self, content: object, entry: Entry, shown: Shown | None) -> Shown | None:
        """A value was admitted as JSON. If nothing was cut, it still goes as its `str`, where that fits."""
        is_respelt = entry.tool is not None and isinstance(content, str) and content != entry.text
        if not is_respelt or (shown and not shown.is_addition):
            return shown
        if content != HIDDEN_ERROR and self._account.fits_as(str(content), entry):
            return shown
        return Shown(shown.after(entry.text) if shown else entry.text, is_addition=False)

    def _key(self, item: Item, place: Place) -> str:
        """The same for the same message in any process. A local model may use a call's id twice."""
        content = items.content_of(item, place)
        text = content if isinstance(content, str) else as_json(content)
        if text not in self._digests:
            self._digests[text] = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
        return f"{item.get('call_id')} {place.stream} {self._digests[text]}"

    def _earlier(self, key: str) -> Shown | None:
        if not self._account.is_open and (shown := self._memory.get(key)):
            self.shown[key] = shown
        return self.shown.get(key)


def _user_message(text: str) -> Item:
    return {"role": "user", "content": text}

"""Whether a run against a replay proved anything. The pytest fixture and `replay -- COMMAND` both ask.

SDKs wrap every error, so a test that expects one also goes green on our own refusal. And a test of a fault goes
green when the fault never happened.
"""

from collections.abc import Collection, Sequence

from ssetape.core.words import some_of
from ssetape.replay.server import Received
from ssetape.shaping.faults import Fault, first_unfired


class Proof:
    """Keeps no request, so a server that runs for days does not grow. A fault is known by its text."""

    def __init__(self) -> None:
        self.played = False
        self._first_miss: str | None = None
        self._fired: set[str] = set()
        self._absent: dict[str, str] = {}  # why it had no place
        self._aimed: dict[str, Fault] = {}  # those in force at any request

    def note(self, received: Received) -> None:
        self.played = True
        self._first_miss = self._first_miss or received.miss
        self._aimed.update((fault.text, fault) for fault in received.aimed)
        if received.served:
            self._fired.update(received.faults)
            self._absent.update((fault.text, why) for fault, why in received.served.absent.items())

    def refusal(self, escapes: Sequence[str]) -> str | None:
        return self._first_miss or next(iter(escapes), None)

    def unfired(self, given: Sequence[Fault] = (), fired_live: Collection[str] = ()) -> str | None:
        """A fault that never happened. Each must, that was in force at a request or is `given` now."""
        return first_unfired([*self._aimed.values(), *given], self._fired.union(fired_live), self._absent)


def not_replayed(reached: Collection[str]) -> str:
    """Names the hosts that a replay let the app reach. One may be a provider that we do not know."""
    return f"not replayed, but reached over the network: {some_of(reached)} (--https refuses other hosts)"

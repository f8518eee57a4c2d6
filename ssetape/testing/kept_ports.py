"""The ports of a pytest run's tapes, which outlive them.

A client reads its base URL and its proxy once. Apps often build one on first use and keep it, so the first marked
test's port is in it for the rest of the run. Hence:

- Each tape takes the port of the last, where it can.
- Between tapes a stand-in holds that port. It lets the client reach the app's other hosts, and never a model's: what
  calls now may be a retry that is left over from a replay.
- A tape that records never takes a replay's port. A client may have that replay's base URLs, and so its calls would
  go to a provider that the app had not chosen.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from ssetape.api.service import Service
from ssetape.core.errors import TapeError
from ssetape.core.settings import ReplayerSettings
from ssetape.net.call import Call
from ssetape.net.sender import play
from ssetape.shaping.plan import refusal
from ssetape.testing.tape import Tape


@dataclass
class _Port:
    number: int
    first_test: str
    is_users: bool  # a marker named it, so other tests may need it free
    has_replayed: bool = False
    named_hosts: set[str] = field(default_factory=set)  # taken for models' hosts, beside the known ones
    stand_in: "_StandIn | None" = None


class _StandIn(Service):
    def __init__(self, port: _Port) -> None:
        super().__init__({"port": port.number, "intercept": sorted(port.named_hosts)}, ReplayerSettings)
        self._message = (
            f"this client was first built in {port.first_test} or a later marked test, and still points at that "
            "tape: build a client for each test, or run this one alone"
        )

    def start(self) -> Self:
        super().start()
        assert self._reach is not None
        self._reach.intercept()
        return self

    @property
    def _records(self) -> bool:
        return False

    def _handler(self, address: tuple[str, int]) -> Callable[[Call], Awaitable[None]]:
        return self._refuse

    async def _refuse(self, call: Call) -> None:
        if not call.is_grpc:
            await call.read()
        await play(call, refusal(400, "tape_over", self._message))


class KeptPorts:
    def __init__(self) -> None:
        self._ports: list[_Port] = []

    def start(self, tape: Tape, test: str) -> None:
        last = self._ports[-1] if self._ports else None
        wanted = 0
        if last and not (tape.records and last.has_replayed):
            wanted = last.number
            _release(last)
        tape.start_on(wanted)
        if not (last and last.number == tape.port):
            self.hold()
            last = _Port(tape.port, test, is_users="port" in tape.settings)
            self._ports.append(last)
        last.has_replayed |= not tape.records
        last.named_hosts.update(tape.named_hosts)

    def hold(self) -> None:
        """Stand in for the last tape. Call it when the environment is the user's again, to go by their own proxy."""
        for port in self._ports[-1:]:
            if not (port.stand_in or port.is_users):
                with suppress(TapeError):  # another program has taken it
                    port.stand_in = _StandIn(port).start()

    def close(self) -> None:
        for port in self._ports:
            _release(port)


def _release(port: _Port) -> None:
    if port.stand_in:
        port.stand_in.stop()
        port.stand_in = None

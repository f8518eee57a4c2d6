"""One request that a replayer got, and what it was served."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from ssetape.audit.conduct import Lapse
from ssetape.audit.judge import Audit
from ssetape.core import jsonish
from ssetape.core.recording import Recording
from ssetape.core.redact import redact_url
from ssetape.core.words import local_time, seconds
from ssetape.net.call import Call
from ssetape.shaping.faults import Fault
from ssetape.shaping.plan import Plan
from ssetape.shaping.planner import Replay


def text_header(call: Call, name: str) -> str | None:
    """One of our own headers, whose value a client writes in UTF-8."""
    value = call.header(name)
    return value and value.encode("latin-1").decode(errors="replace")


@dataclass
class Delivery:
    """What reached the client. It is kept apart from the request, whose body may be large."""

    recording: Recording
    served: Replay
    left_ms: float | None = None  # when the client left, if it did so before the end

    def audit(self) -> Audit:
        served = self.served
        if self.left_ms is not None:
            served = replace(served, plan=_until(served.plan, self.left_ms))
        return served.audit(self.recording)


def _until(plan: Plan, at_ms: float) -> Plan:
    if at_ms < plan.head_ms:
        return Plan(finish="hang")
    writes = [write for write in plan.writes if write[0] <= at_ms]
    if len(writes) == len(plan.writes):
        return plan
    return replace(plan, writes=writes, finish="hang")


@dataclass
class Received:
    """A request that the replayer got, with its credentials redacted, and what it served."""

    method: str
    path: str
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    tag: str | None = None
    attempt: int = 1
    gap_ms: float | None = None  # since the attempt before it ended
    at: int | None = None  # which recording it got, from 1
    delivery: Delivery | None = field(default=None, repr=False)
    differences: list[str] = field(default_factory=list)  # from the recorded request, under `closest`
    conduct: list[Lapse] = field(default_factory=list)
    miss: str | None = None  # why the request was refused
    note: str | None = None
    aimed: tuple[Fault, ...] = field(default=(), repr=False)  # the faults in force, for any attempt or recording

    @property
    def json(self) -> Any:
        return jsonish.loads(self.body)

    @property
    def recording(self) -> Recording | None:
        return self.delivery.recording if self.delivery else None

    @property
    def served(self) -> Replay | None:
        return self.delivery.served if self.delivery else None

    @property
    def faults(self) -> list[str]:
        if not self.served:
            return []
        return [fault.text for fault in self.served.fired]

    def __str__(self) -> str:
        asked = f"{local_time(self.time.isoformat(), 'milliseconds')} {self.method} {redact_url(self.path)}"
        if self.attempt > 1 and self.gap_ms is not None:
            asked += f" (attempt {self.attempt}, {seconds(self.gap_ms)} after the last)"
        elif self.attempt > 1:
            asked += f" (attempt {self.attempt})"
        return f"{asked}: {self._outcome()}"

    def _outcome(self) -> str:
        if not self.delivery:
            return self.miss or self.note or "recorded from upstream"
        words = [f"served {self.delivery.recording.label}"]
        if self.faults:
            words.append(f"with {' and '.join(self.faults)}")
        words += [f"without {fault.text}, as {why}" for fault, why in self.delivery.served.absent.items()]
        sentence = " ".join(words)
        if self.differences:
            sentence += f", though {'; '.join(self.differences)}"
        if self.note:
            sentence += f"; {self.note}"
        return sentence

"""The cases of a sweep of a run: each call is broken in turn, and the others are served whole."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

from ssetape.audit.judge import Audit, audit
from ssetape.audit.reading import may_be_answer
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording
from ssetape.core.settings import Shaping, Sweeping, arguments, flag_name
from ssetape.core.words import count
from ssetape.replay.sweep import Case, derive
from ssetape.shaping.options import Options
from ssetape.shaping.planner import Planner

Places = int | str | Sequence[int | str] | None
_SPAN = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_LONGEST_WAITS_S = 60.0  # for three retries, by an app that backs off from several seconds


@dataclass(frozen=True)
class RunCase:
    case: Case
    at: int  # the recording that it breaks, from 1
    alone: bool  # there is no other recording

    @property
    def settings(self) -> dict[str, Any]:
        """The replayer's options."""
        if self.alone:
            return dict(self.case.settings)
        return {"at": self.at, **self.case.settings}

    @property
    def name(self) -> str:
        """The options that repeat it."""
        if self.alone:
            return self.case.name
        return f"--at {self.at} {self.case.name}"

    @property
    def arguments(self) -> list[str]:
        shaping = arguments(self.case.settings, Shaping)
        if self.alone:
            return shaping
        return ["--at", str(self.at), *shaping]

    @property
    def headers(self) -> dict[str, str]:
        """The same options, for a client that shares a replayer with others."""
        return {"X-Ssetape" + flag_name(name)[1:].title(): str(value) for name, value in self.settings.items()}

    @property
    def waits_s(self) -> float:
        """How long an app may rightly spend between its attempts."""
        if "retry_after" in self.case.settings:
            return _LONGEST_WAITS_S
        return 0.0


@dataclass
class RunSweep:
    cases: list[RunCase] = field(default_factory=list)
    skipped: int = 0  # these four are as in `Sweep`, for all the calls together
    unjudged: int = 0
    sampled: str | None = None
    doubt: str | None = None
    left_out: dict[int, str] = field(default_factory=dict)  # the recordings that are not swept, and why

    @property
    def places(self) -> list[int]:
        return sorted({case.at for case in self.cases})

    def keep_only(self, played: Collection[int]) -> None:
        """Leave out the recordings that the app does not ask for."""
        for place in self.places:
            if place not in played:
                self.left_out[place] = "the app never asked for it"
        self.cases = [case for case in self.cases if case.at in played]


def derive_run(
    recordings: list[Recording], at: Places = None, *, retries: bool = False, **settings: Unpack[Sweeping]
) -> RunSweep:
    """With `retries`, there are also cases in which only the first attempts break."""
    sweep, alone = RunSweep(), len(recordings) == 1
    places = parse_places(at, len(recordings)) or _sweepable(recordings, sweep)
    samples = []
    for place in places:
        recording = recordings[place - 1]
        one = derive(recording, retries=retries, **settings)
        if not settings.get("endings"):
            one.cases += _conduct_cases(recording, retries)
        sweep.cases += [RunCase(case, place, alone) for case in one.cases]
        sweep.skipped += one.skipped
        sweep.unjudged += one.unjudged
        if one.doubt and not sweep.doubt:
            sweep.doubt = one.doubt if alone else f"Recording {place}: {one.doubt}"
        if one.sampled:
            samples.append(one.sampled if alone else f"{one.sampled} of recording {place}")
    sweep.sampled = ", ".join(samples) or None
    return sweep


def parse_places(at: Places, total: int) -> list[int]:
    """The places in 2, "1,3" or "2-4", or in a list of such."""
    if isinstance(at, int | str):
        at = [at]
    places: set[int] = set()
    for text in (part for given in at or () for part in str(given).split(",")):
        span = _SPAN.fullmatch(text.strip())
        if not span:
            raise TapeError(f"--at takes places counted from 1, as in 2, 1,3 or 2-4, and not {text!r}")
        first, last = int(span[1]), int(span[2] or span[1])
        if not 1 <= first <= last <= total:
            raise TapeError(f"--at {text} is out of range: the source holds {count(total, 'recording')}")
        places.update(range(first, last + 1))
    return sorted(places)


def final_answer(recordings: Sequence[Recording]) -> Recording:
    """The last of a model's answers. An app may count tokens or send telemetry after it."""
    answers = (each for each in reversed(recordings) if each.status and may_be_answer(each) and not holds_turns(each))
    return next(answers, recordings[-1])


def holds_turns(recording: Recording) -> bool:
    """Whether it is a WebSocket's own recording, which is played when one of its answers is asked for."""
    return bool(recording.turn and recording.turn.answers)


def _sweepable(recordings: list[Recording], sweep: RunSweep) -> list[int]:
    """The whole answers. If there are none, the last recording, for `derive` to say what is wrong with it."""
    has_answers = any(map(may_be_answer, recordings))
    places = []
    for place, recording in enumerate(recordings, 1):
        result = audit(recording)
        if holds_turns(recording) or (has_answers and not may_be_answer(recording)):
            sweep.left_out[place] = "it is no model's answer"
        elif not _is_sound(result):
            sweep.left_out[place] = f"it is {result.outcome} as recorded"
        else:
            places.append(place)
    return places or [len(recordings)]


def _is_sound(result: Audit) -> bool:
    return result.whole and not result.broken


def _conduct_cases(recording: Recording, retries: bool) -> Iterator[Case]:
    """The cases that show how an app retries, and what it does once a cut tool call comes again whole."""
    yield Case({"fault": "status=400"}, "broken")
    if not retries:
        # These are tests in one process, each of which waits out all its retries, so the wait is short.
        yield Case({"fault": "status=429", "retry_after": "200ms"}, "broken")
        return
    # Longer than the first wait of most apps' own back-off, which would otherwise pass by luck.
    yield Case({"fault": "status=429#1", "retry_after": "3s"}, "retry")
    yield Case({"fault": "status=500#1-3", "retry_after": "none"}, "retry")
    cut: Shaping = {"fault": "end@mid-tool#1"}
    if not Planner(recording).absent(Options.parse(**cut)):
        yield Case(cut, "retry")

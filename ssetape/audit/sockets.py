"""The verdict on a WebSocket's own recording. Silence there is no stall, and its end is no answer's."""

from ssetape.audit import endings
from ssetape.audit.stream import Stream
from ssetape.core.recording import Recording
from ssetape.core.words import count, seconds


def ended_in_answer(recording: Recording) -> bool:
    """Whether it is a socket's own recording, and an answer was under way at its end. That one has the same ending."""
    turn = recording.turn
    # The last cue counts the last answer as ended, and is timed by that end.
    return bool(turn and turn.answers and turn.cues[-1].at_ms == recording.end_ms)


def explain(stream: Stream, outcome: str) -> str:
    recording = stream.recording
    answers = recording.turn.answers if recording.turn else 0
    carried = count(len(stream.events), "message")
    if answers:
        carried = f"{count(answers, 'answer')} and {count(len(stream.events), 'other message')}"
    if stream.framing.cut:
        carried += ", and part of another"
    if outcome == "streaming":
        return f"the socket is open, after {carried}"
    at = "" if recording.end_ms is None else f" at {seconds(recording.end_ms)}"
    sentence = f"{endings.describe(recording)}{at}, after {carried}"
    if outcome == "unverified":
        sentence += "; ssetape knows no turns on this socket, so it cannot say that any answer was whole"
    elif outcome != "complete" and ended_in_answer(recording):
        sentence += "; it is counted against the answer that was under way"
    return sentence

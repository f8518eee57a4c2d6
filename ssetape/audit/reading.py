"""What a body is: its framing, its events and its dialect.

Most of an app's traffic is no model's answer, but some of it looks like one: a list is a JSON array, and a
batch's results are lines with an `error`. Such a body is *ordinary*. It has no events, and only HTTP judges it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from ssetape import dialects, framing
from ssetape.audit.lean import LeanEvents, head_of
from ssetape.core.body import Body
from ssetape.core.jsonish import load_object
from ssetape.core.recording import Recording, header
from ssetape.dialects.base import Dialect
from ssetape.dialects.described import Described, is_description
from ssetape.dialects.plain import Plain
from ssetape.dialects.session import Session
from ssetape.framing.array import Array
from ssetape.framing.base import Event, Framing
from ssetape.framing.document import Document
from ssetape.framing.ndjson import NDJSON
from ssetape.framing.opaque import Opaque

# A framing copies what it is fed, so a large body goes in by slices.
_SLICE_BYTES = 1 << 20
_TELLING_BYTES = 4 << 20
_TELLING_EVENTS = 8
# The events of these dialects have the shape of their replies. Only a reply says that it has stopped.
_STREAMS_REPLIES = ("gemini", "ollama")
LEAN_BYTES = 16 << 20  # below this, memory is not worth the time of framing twice


@dataclass
class Reading:
    framing: Framing  # closed
    events: Sequence[Event]
    reader: Dialect  # which has read nothing yet
    ordinary: bool = False

    def with_data(self, body: Body) -> Iterable[Event]:
        """Every event with its data, for which a lean reading frames the body again."""
        if isinstance(self.events, LeanEvents):
            return _events(type(self.framing)(), body.slices())
        return self.events


def read(recording: Recording, body: bytes) -> Reading:
    """Frame a decoded body, and choose its dialect."""
    reading = _frame(recording, body, framing.choose(recording, body))
    if _is_first_line(recording, body, reading):
        reading = _frame(recording, body, NDJSON)
    if _is_ordinary(recording, reading):
        return _as_ordinary(recording, body, reading)
    return reading


def read_lean(recording: Recording, body: Body) -> Reading:
    """The same, but a very long stream has `LeanEvents`, and is never in memory whole."""
    if body.size <= LEAN_BYTES:
        return read(recording, body.data)
    carrier = framing.choose(recording, body.opening(_TELLING_BYTES))
    if not carrier.streams:
        return read(recording, body.data)
    framer = carrier()
    events = LeanEvents(_events(framer, body.slices()))
    reading = Reading(framer, events, reader_for(recording, carrier, head_of(events)))
    if _is_ordinary(recording, reading):
        return _as_ordinary(recording, body.data, reading)
    return reading


def _as_ordinary(recording: Recording, body: bytes, reading: Reading) -> Reading:
    # JSON that is cut short is worth reporting, whatever it was about.
    is_json = isinstance(reading.framing, Document | Array) and Document.declared(recording)
    if not is_json:
        reading = _frame(recording, body, Opaque)
    elif isinstance(reading.framing, Array):
        reading = _frame(recording, body, Document)
    return Reading(reading.framing, [], reader_for(recording, type(reading.framing), []), ordinary=True)


def reader_for(recording: Recording, carrier: type[Framing], events: list[Event]) -> Dialect:
    """A reader for these events, in the user's own dialect where they have described one."""
    if _is_session(recording):
        session = Session()
        session.framing = carrier
        return session
    if recording.dialect and is_description(recording.dialect):
        if carrier.streams and not _speaks_for_endpoint(recording, events):
            reader = Described(recording.dialect)
            reader.framing = carrier
            return reader
        recording = Recording(request=recording.request, status=recording.status, headers=recording.headers)
    return dialects.reader_for(recording, carrier, events)


def _is_session(recording: Recording) -> bool:
    """Whether it is a socket's own recording. One with no turns is a single answer, if the user names its dialect."""
    turn = recording.turn
    return turn is not None and turn.number == 0 and bool(turn.answers or not recording.dialect)


def endpoint_dialect(recording: Recording) -> type[Dialect] | None:
    """The dialect in which the request asks a model for an answer, if it does."""
    dialect = likely_dialect(recording)
    if dialect and not dialect.shares_path:
        return dialect
    return None


def likely_dialect(recording: Recording) -> type[Dialect] | None:
    """The dialect that is spoken at such an endpoint, even if other things are served there too."""
    if recording.request.method != "POST":
        return None
    return dialects.of_endpoint(recording)


def may_be_answer(recording: Recording) -> bool:
    """Whether the request and the response's head, alone, suggest a stream or a model's answer."""
    if recording.dialect == "none" or (recording.turn and recording.turn.answers):
        return False
    if likely_dialect(recording) or (recording.dialect and not framing.is_download(recording)):
        return True
    stated = framing.declared(recording)
    return stated is not None and stated.streams and not framing.is_download(recording)


def _frame(recording: Recording, body: bytes, carrier: type[Framing]) -> Reading:
    framer = carrier()
    events = telling = list(_events(framer, [body]))
    if len(body) > LEAN_BYTES and carrier.streams:
        telling = head_of(events)  # as in a lean reading, so the audit is the same
    return Reading(framer, events, reader_for(recording, carrier, telling))


def _events(framer: Framing, pieces: Iterable[bytes]) -> Iterator[Event]:
    return chain.from_iterable(_batches(framer, pieces))


def _batches(framer: Framing, pieces: Iterable[bytes]) -> Iterator[list[Event]]:
    for piece in pieces:
        for start in range(0, len(piece), _SLICE_BYTES):
            yield framer.feed(piece[start : start + _SLICE_BYTES])
    yield framer.close()


def _speaks_for_endpoint(recording: Recording, events: list[Event]) -> bool:
    """One recorder may see both an app's own stream, which the user describes, and the app's calls to a model."""
    dialect = likely_dialect(recording)
    return dialect is not None and any(dialect.recognises(load_object(each.data)) for each in events[:_TELLING_EVENTS])


def _is_first_line(recording: Recording, body: bytes, reading: Reading) -> bool:
    """NDJSON under the wrong Content-Type, and cut after its first line, looks like a document."""
    if not (isinstance(reading.framing, Document) and reading.events):
        return False
    if recording.request.method == "GET" or header(recording.headers, "content-length"):
        return False
    if body.find(b"\n") != len(body) - 1:
        return False
    trial = reader_for(recording, NDJSON, list(reading.events))
    if isinstance(trial, Described):
        return isinstance(reading.reader, Plain)
    if not trial.recognises(load_object(body)):
        return False
    trial.feed(reading.events)
    if trial.stopped_at or trial.ended_at or trial.error:
        return False
    return isinstance(reading.reader, Plain) or trial.name in _STREAMS_REPLIES


def _is_ordinary(recording: Recording, reading: Reading) -> bool:
    framer = reading.framing
    if isinstance(framer, Opaque):
        return True
    if not framer.streams and not reading.events:
        # JSON that is broken or missing can only be known by its request, or by the user's word.
        is_named = recording.dialect in dialects.DIALECTS and recording.request.method != "GET"
        return endpoint_dialect(recording) is None and not is_named
    if not isinstance(reading.reader, Plain):
        return False
    if isinstance(framer, Array):
        return not recording.dialect or header(recording.headers, "content-length") is not None
    if isinstance(framer, NDJSON) and recording.request.method == "GET":
        return not recording.dialect and recording.media_type not in ("application/x-ndjson", "application/ndjson")
    return not framer.streams

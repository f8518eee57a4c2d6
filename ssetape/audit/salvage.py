"""What a reply that was not streamed says before it is cut. No client can parse it, but a reader wants to see it.

A reader of its own takes it, so nothing here touches the verdict. Tool calls are left out: once their brackets have
been closed for them, they would look whole.
"""

import re
from typing import NamedTuple

from ssetape.audit.reading import likely_dialect
from ssetape.audit.stream import Stream
from ssetape.core import jsonish
from ssetape.dialects import DIALECTS
from ssetape.dialects.base import Dialect
from ssetape.framing.base import BOM, Event

# The parser drops a whole string that ends inside an escape, or between the halves of a surrogate pair.
_HALF_ESCAPE = re.compile(rb"(?:\\+u[dD][89abAB][0-9a-fA-F]{2})?(?:\\+(?:u[0-9a-fA-F]{0,3})?)?\Z")
_TAIL_BYTES = 64


class Start(NamedTuple):
    dialect: str
    text: str
    reasoning: str


def start_of_answer(stream: Stream) -> Start | None:
    """The first choice of a cut document, as far as it goes, if it has begun."""
    if stream.framing.streams or not stream.framing.cut or stream.recording.dialect == "none":
        return None
    payload = _parse_start(stream.body.data.removeprefix(BOM))
    dialect = _dialect_of(stream, payload)
    if dialect is None or dialect.read_document is Dialect.read_document:
        return None
    reader = dialect()
    reader.framing, reader.request = type(stream.framing), stream.recording.request
    reader.event = Event("", jsonish.dumps(payload).encode(), 0, stream.body.size)
    reader.read_document(payload)
    reader.finish(clean=False, cut_event=True)
    draft = reader.drafts.get(0)
    if not (draft and (draft.text or draft.reasoning)):
        return None
    return Start(reader.name, "".join(draft.text), "".join(draft.reasoning))


def _dialect_of(stream: Stream, payload: dict[str, object]) -> type[Dialect] | None:
    """What marks a reply as a dialect's often comes last, so the endpoint is asked first."""
    if stream.speaks_dialect:
        return type(stream.reader)
    recognising = (each for each in DIALECTS.values() if each.recognises_document(payload))
    return likely_dialect(stream.recording) or next(recognising, None)


def _parse_start(data: bytes) -> dict[str, object]:
    import jiter  # few bodies need it

    data = data.decode(errors="ignore").encode()
    data = data[:-_TAIL_BYTES] + _HALF_ESCAPE.sub(b"", data[-_TAIL_BYTES:])
    try:
        return jsonish.as_object(jiter.from_json(data, partial_mode="trailing-strings"))
    except ValueError:
        return {}

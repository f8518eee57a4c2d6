"""Redaction lies below the framings, and cuts a body by rules of its own. The two must agree on every sample."""

import pytest

from ssetape.audit.stream import Stream
from ssetape.core.redact import aws, layouts
from tests.samples import STREAMS
from tests.support import body_of


@pytest.mark.parametrize("label", STREAMS)
def test_a_layout_cuts_only_between_events_and_a_streams_after_each(label):
    sample = STREAMS[label]
    body, events = body_of(sample), Stream(sample).events
    layout = layouts.choose(sample.media_type, body, ended=True)
    cuts = {layout.last_end(body[:size], 0) for size in range(len(body) + 1)}
    if layout is layouts.AWS:
        cuts = {end for _, end in aws.whole_frames(body, 0)}
    assert layout is not layouts.TEXT, "a new framing needs a layout"
    assert not [cut for cut in cuts for event in events if event.start < cut < event.end]
    if layout.streams:
        assert cuts >= {event.end for event in events}

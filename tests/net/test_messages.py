"""A WebSocket's frames, as another library writes them, are read into the messages that were sent."""

import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.extensions.permessage_deflate import PerMessageDeflate
from websockets.frames import Frame, Opcode

from ssetape.core.recording import EndFrame
from ssetape.framing.websocket import BINARY, CLOSE, PING, TEXT, encode
from ssetape.net import messages
from ssetape.net.messages import MessageReader, Unreadable

DEFLATE = [("Sec-WebSocket-Extensions", "permessage-deflate; server_max_window_bits=12")]
SIZES = st.sampled_from([1, 60, 30_000])
MESSAGES = st.one_of(
    st.builds(lambda text, times: (TEXT, text.encode() * times), st.text(max_size=5), SIZES),
    st.builds(lambda data, times: (BINARY, data * times), st.binary(max_size=5), SIZES),
)


def writer(sender="upstream", compressed=False, forgets=False):
    extensions = [PerMessageDeflate(False, forgets, 15, 12)] if compressed else []
    return lambda opcode, data, fin=True: Frame(Opcode(opcode), data, fin).serialize(
        mask=sender == "app", extensions=extensions
    )


def read(reader, wire, size=1 << 30):
    return [item for start in range(0, len(wire), size) for item in reader.feed(wire[start : start + size])]


@given(
    sent=st.lists(st.tuples(MESSAGES, st.none() | st.integers(0, 9)), max_size=4),
    sender=st.sampled_from(["upstream", "app"]),
    compressed=st.booleans(),
    forgets=st.booleans(),
    pieces=st.integers(1, 200),
)
def test_any_messages_are_read_whole_through_fragments_pings_and_compression(sent, sender, compressed, forgets, pieces):
    write, wire, expected = writer(sender, compressed, forgets), b"", []
    for (opcode, data), cut in sent:
        if cut is None:
            wire += write(opcode, data)
        else:
            wire += write(opcode, data[:cut], fin=False) + write(PING, b"hi") + write(0, data[cut:])
            expected.append((PING, b"hi"))
        expected.append((opcode, data))
    reader = MessageReader(sender, DEFLATE if compressed else [])
    assert read(reader, wire, len(wire) // pieces + 1) == expected
    assert reader.take_unfinished() is None


@pytest.mark.parametrize("sender", ["upstream", "app"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_message_gives_as_much_as_came(sender, compressed):
    data, write = "Tides of 海 and the north wind".encode(), writer(sender, compressed)
    wire = write(TEXT, data[:10], fin=False) + write(0, data[10:])
    lengths = []
    for cut in range(len(wire)):
        reader = MessageReader(sender, DEFLATE)
        assert read(reader, wire[:cut]) == []
        opcode, start = reader.take_unfinished() or (TEXT, b"")
        assert opcode == TEXT and data.startswith(start)
        lengths.append(len(start))
    assert lengths == sorted(lengths) and lengths[-1] >= len(data) - 1


def test_each_message_may_end_its_deflate_stream():
    squeezed = zlib.compress(b"one", wbits=-15) + b"\0"
    wire = bytes([0xC1, len(squeezed)]) + squeezed
    assert read(MessageReader("upstream", DEFLATE), wire * 2) == [(TEXT, b"one")] * 2


@pytest.mark.parametrize(
    ("payload", "code", "reason"), [(b"", None, ""), (b"\x03\xe8", 1000, ""), (b"\x0f\xa0\xc3\xa9", 4000, "é")]
)
def test_nothing_is_read_after_a_close(payload, code, reason):
    wire = encode(CLOSE, payload) + encode(TEXT, b"late") * 2
    frame = EndFrame(kind="close", side="upstream", code=code, reason=reason)
    assert read(MessageReader("upstream", []), wire, 9) == [frame]


@pytest.mark.parametrize(
    ("wire", "said"),
    [
        (encode(3, b""), "unknown opcode"),
        (encode(0, b"a"), "continues no message"),
        (encode(TEXT, b"a", finished=False) + encode(TEXT, b"b"), "inside another"),
        (encode(PING, b"", finished=False), "in fragments"),
        (encode(PING, b"x" * 126), "too long"),
        (b"\xa1\x00", "reserved bit"),
        (b"\xc9\x00", "reserved bit"),
        (b"\xc1\x02\xff\xff", "damaged"),
        (writer("app")(TEXT, b"a"), "only a client masks"),
        (encode(TEXT, b"\xff"), "UTF-8"),
        (encode(CLOSE, b"\x03\xe8\xff"), "UTF-8"),
        (encode(CLOSE, b"\x03"), "code 3"),
        (encode(CLOSE, b"\x03\xee"), "code 1006"),
        (b"\x82\x7f" + (1 << 40).to_bytes(8), "limit of 64 MiB"),
    ],
    ids=range(14),
)
def test_a_bad_frame_is_named_and_costs_no_message_before_it(wire, said):
    reader = MessageReader("upstream", DEFLATE)
    items = reader.feed(encode(TEXT, b"sound") + wire)
    assert next(items) == (TEXT, b"sound")
    with pytest.raises(Unreadable, match=said):
        next(items)
    assert read(reader, encode(TEXT, b"later")) == []


def test_compression_needs_an_agreement_and_has_a_limit(monkeypatch):
    monkeypatch.setattr(messages, "MAX_MESSAGE_BYTES", 1 << 20)
    wire = writer(compressed=True)(BINARY, bytes(2 << 20))
    with pytest.raises(Unreadable, match="reserved bit"):
        read(MessageReader("upstream", []), wire)
    with pytest.raises(Unreadable, match="limit of 1 MiB"):
        read(MessageReader("upstream", DEFLATE), wire)

"""An upstream and a client on bare sockets, which share no HTTP code with the product."""

import ctypes
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

from ssetape.api import sources
from ssetape.core.recording import Recording, Request
from ssetape.system import sockets
from tests.shells import OWN_TERMINAL, WINDOWS, press_ctrl_c

ROOT = Path(__file__).parent.parent
CORPUS = ROOT.parent / "shared" / "corpus"
WEATHER, OVERLOADED, CUT, CHAT = (
    ROOT / "recordings" / f"{name}.jsonl"
    for name in ("anthropic-weather", "anthropic-overloaded", "anthropic-cut-in-tool", "chat-reasoning")
)
WEATHER_TEXT = "好的，I'll look up the weather in 东京 for you."
SSETAPE = [sys.executable, "-m", "ssetape"]
SSE_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"
ANY_TRACEBACK = re.compile("Traceback")
OUR_FRAME = re.compile(r'File "[^"]*[/\\](ssetape[/\\]\w+|proxy|replay)[/\\]\w+\.py"')
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
needs_resets = pytest.mark.skipif(WINE, reason="Wine sends a FIN before every RST")
RESET = pytest.param("reset", marks=needs_resets)


def posix_only(reason):
    return pytest.mark.skipif(WINDOWS, reason=reason)


def windows_only(reason):
    return pytest.mark.skipif(not WINDOWS, reason=reason)


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("SSETAPE_TESTS_NEVER_SKIP") else pytest.skip)(f"needs {what}")
    return present


def program(name):
    return need(shutil.which(name), name)


def curl(http2=False, trusts_variables=False):
    """The curl of Windows has no HTTP/2, and those built on its Schannel ignore CURL_CA_BUNDLE."""
    path = program("curl")
    built_with = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    need(not http2 or "HTTP2" in built_with, "a curl with HTTP/2")
    need(not trusts_variables or "Schannel" not in built_with, "a curl that reads CURL_CA_BUNDLE")
    return path


def corpus_rows(index):
    """Parameters for each row of an index. Without the corpus there is one, and `corpus_file` skips it."""
    if not CORPUS.is_dir():
        return [pytest.param({"file": ""}, id="no-corpus")]
    rows = map(json.loads, (CORPUS / f"{index}.jsonl").read_text("utf-8").splitlines())
    return [pytest.param(row, id=row["file"]) for row in rows]


def corpus_file(name):
    need(CORPUS.is_dir(), "the corpus in ../shared")
    return CORPUS / name


def sample(path=WEATHER):
    return sources.load(path)[0]


def body_of(recording):
    return b"".join(recording.chunks)


def stream(*chunks, path="/events", **fields):
    """A recording of an event stream."""
    fields = {"status": 200, "headers": [("content-type", "text/event-stream")], "ending": "clean"} | fields
    return Recording(request_id="req_test", request=Request(method="POST", path=path), chunks=list(chunks), **fields)


def events(*payloads, named=False):
    """SSE for these payloads: bytes as they are, and anything else as JSON."""
    return b"".join(
        (f"event: {each['type']}\n".encode() if named else b"")
        + b"data: %b\n\n" % (each if isinstance(each, bytes) else json.dumps(each, ensure_ascii=False).encode())
        for each in payloads
    )


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def response(body=b"", status="200 OK", **headers):
    headers = {"content_length": len(body)} | headers
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status}\r\n{lines}\r\n".encode() + body


def streamed(*chunks):
    return SSE_HEAD + b"".join(map(chunk, chunks)) + LAST_CHUNK


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


@dataclass
class Message:
    line: bytes = b""
    headers: list = field(default_factory=list)
    chunks: list = field(default_factory=list)
    times: list = field(default_factory=list)
    ending: str = "clean"

    @property
    def body(self):
        return b"".join(self.chunks)

    @property
    def status(self):
        return int(self.line.split()[1]) if self.line else None

    def header(self, name):
        return next((value for key, value in self.headers if key.lower() == name), None)

    @property
    def error(self):
        return json.loads(self.body)["error"]["message"]


class Peer:
    """One end of a connection, which reads HTTP messages and tells how each ended."""

    def __init__(self, connection):
        self.socket, self._buffer = connection, bytearray()

    def _fill(self):
        if not (data := self.socket.recv(1 << 16)):
            raise EOFError
        self._buffer += data

    def until(self, mark):
        while (at := self._buffer.find(mark)) < 0:
            self._fill()
        line = bytes(self._buffer[:at])
        del self._buffer[: at + len(mark)]
        return line

    def _take(self, size, message):
        try:
            while len(self._buffer) < size:
                self._fill()
        finally:
            if self._buffer:
                message.chunks.append(bytes(self._buffer[:size]))
                message.times.append(time.perf_counter())
                del self._buffer[:size]

    def read_head(self, message=None):
        message = message or Message()
        message.line, *lines = self.until(b"\r\n\r\n").split(b"\r\n")
        message.headers = [tuple(part.strip() for part in line.decode("latin-1").split(":", 1)) for line in lines]
        return message

    def read(self, bodiless=False):
        message, until_close = Message(), False
        try:
            self.read_head(message)
            if bodiless or message.line.startswith(b"HTTP/1.1 204"):
                pass
            elif message.header("transfer-encoding"):
                while size := int(self.until(b"\r\n"), 16):
                    self._take(size, message)
                    self.until(b"\r\n")
                while self.until(b"\r\n"):
                    pass
            elif size := int(message.header("content-length") or 0):
                self._take(size, message)
            elif until_close := message.line.startswith(b"HTTP") and not message.header("content-length"):
                self._take(1 << 60, message)
        except EOFError:
            message.ending = "clean" if until_close else "close"
        except ConnectionResetError:
            message.ending = "reset"
        except TimeoutError:
            message.ending = "hang"
        return message

    def send(self, data):
        self.socket.sendall(data)

    def end(self, ending):
        """End a chunked response in this way, once the other side has every byte."""
        if ending == "clean":
            return self.send(LAST_CHUNK)
        if ending == "reset":
            while sockets.unacknowledged(self.socket):
                time.sleep(0.001)
            if WINDOWS:  # which does not tell what is unsent, and discards what the other side has not read
                time.sleep(0.2)
            sockets.reset_on_close(self.socket)
        self.socket.close()

    def wait_for_close(self):
        with suppress(OSError):
            while self.socket.recv(1 << 16):
                pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


class Upstream:
    """Answers each request with `answer`: bytes, or a function of the peer and the request."""

    def __init__(self, answer, tls=None):
        self.answer, self.requests, self.connections = answer, [], 0
        self._tls = tls
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listener.getsockname()[1]
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                with suppress(OSError):  # macOS refuses, if the client has reset it already
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections += 1
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError), Peer(self._tls.wrap_socket(connection, True) if self._tls else connection) as peer:
            while (request := peer.read()).ending == "clean":
                self.requests.append(request)
                self.answer(peer, request) if callable(self.answer) else peer.send(self.answer)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def connect(url, timeout=20):
    parts = urlsplit(url)
    return Peer(socket.create_connection((parts.hostname, parts.port), timeout))


def request_bytes(path="/v1/messages", body=b"{}", method="POST", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"host": "localhost"} | ({"content_length": len(body)} if body else {}) | headers
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body


def call(url, *args, timeout=20, wait=0, **kwargs):
    """Make one request. `wait` makes the client a slow reader."""
    with connect(url, timeout) as peer:
        peer.send(request_bytes(*args, **kwargs))
        time.sleep(wait)
        return peer.read(bodiless=kwargs.get("method") == "HEAD")


def cli(*args, status=0, **kwargs):
    result = subprocess.run([*SSETAPE, *map(str, args)], capture_output=True, timeout=300, **kwargs)
    result.out, result.err = result.stdout.decode(errors="replace"), result.stderr.decode()
    result.out, result.err = (text.replace(os.linesep, "\n") for text in (result.out, result.err))
    assert result.returncode == status, result.out + result.err
    # A command after `--` may print a traceback of its own, but none may pass through ssetape.
    assert not (OUR_FRAME if "--" in args else ANY_TRACEBACK).search(result.err), result.err
    return result


def cli_json(*args, **kwargs):
    return json.loads(cli(*args, "--json", **kwargs).stdout)


@contextmanager
def serving(*args, **kwargs):
    """A server as a real process, with its `url`. Its `log` is there once it has ended."""
    command = [*SSETAPE, *map(str, args), "--port", "0"]
    if WINDOWS:
        kwargs |= OWN_TERMINAL
    with open(f"server-{uuid4().hex}.log", "w+") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, **kwargs) as process:
            process.read_log = partial(Path(log.name).read_text, "utf-8")
            try:
                process.url = process.stdout.readline().strip()
                assert process.url, process.read_log()
                yield process
            finally:
                ask_to_stop(process)
        process.log = process.read_log()


def ask_to_stop(process):
    if not WINDOWS:
        process.terminate()
    elif process.poll() is None:
        press_ctrl_c(process)  # there, `terminate` kills


def doc_blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL)


def write_guide(folder):
    """Save the guide's programs under the names in their first lines."""
    for block in doc_blocks("docs/guide.md", "python"):
        (folder / block.partition("\n")[0].removeprefix("# ")).write_text(block, "utf-8")
    shutil.copytree(ROOT / "recordings", folder / "recordings", ignore=shutil.ignore_patterns("*.py", "tape.db*"))

"""Real clients over WebSocket and HTTP/2: each is recorded, judged, and replayed cut."""

import asyncio
import os
import queue
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import grpc
import httpx
import openai
import pytest
import trustme
from google import genai
from h2.errors import ErrorCodes
from websockets.exceptions import ConnectionClosed

from ssetape import Recorder, Replayer
from tests import sockets
from tests.http2 import Http2Upstream
from tests.support import Upstream, body_of, connect, curl, eventually, program, sample

PROMPTS = ("one", "three")
ANSWERS = ["You said 3 letters.", "You said 5 letters."]


def recorded(recorder, number):
    return eventually(lambda: len(found := recorder.recordings) >= number and found)


def use(service, monkeypatch):
    """Give this process the variables that a command would get."""
    for name, value in service.env.items():
        monkeypatch.setenv(name, value)


def ask_responses(url, prompts=PROMPTS):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client, client.responses.connect() as socket:
        for prompt in prompts:
            socket.response.create(model="gpt-test", input=prompt)
            yield text_until(socket, "response.completed")


def ask_realtime(url, prompts=PROMPTS):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client, client.realtime.connect(model="rt") as socket:
        assert socket.recv().type == "session.created"
        socket.session.update(session={"type": "realtime", "instructions": "Count the letters, and be brief."})
        assert socket.recv().type == "session.updated"
        for prompt in prompts:
            item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}
            socket.conversation.item.create(item=item)
            socket.response.create()
            yield text_until(socket, "response.done")


def text_until(socket, last):
    """As an app that trusts the SDK's iterator has it: a normal close ends the loop with no error."""
    text = ""
    for event in socket:
        if event.type == last:
            break
        if event.type == "response.output_text.delta":
            text += event.delta
    return text


@pytest.mark.parametrize(
    ("provider", "ask", "dialect", "model"),
    [
        (sockets.responses, ask_responses, "openai-responses", "gpt-test"),
        (sockets.realtime, ask_realtime, "openai-realtime", "rt"),
    ],
    ids=["responses", "realtime"],
)
def test_the_openai_sdk_over_websocket(provider, ask, dialect, model):
    with sockets.provider(provider) as url, Recorder(url) as recorder:
        assert list(ask(recorder.url)) == ANSWERS
        recordings = recorded(recorder, 3)
    own, *turns = recorder.audits
    assert (own.outcome, "the app closed the socket (code 1000)" in own.verdict) == ("complete", True)
    judged = [(each.outcome, each.dialect, each.model, each.output_tokens, each.text) for each in turns]
    assert judged == [("complete", dialect, model, 4, text) for text in ANSWERS]
    assert [each.request_id for each in recordings[1:]] == ["resp_1", "resp_2"]
    assert "Count the letters" not in repr(recordings)
    with Replayer(recordings, match="request", speed="max") as replayer:
        assert list(ask(replayer.url)) == ANSWERS
    with Replayer(recordings, fault="end@mid-text", at=3, speed="max") as replayer:
        first, cut = ask(replayer.url)
        assert first == ANSWERS[0] and "" != cut != ANSWERS[1] and ANSWERS[1].startswith(cut)
    with Replayer(recordings, fault="reset", speed="max") as replayer, pytest.raises(ConnectionClosed):
        list(ask(replayer.url))
    with Replayer(recordings[2], match="any", speed="max") as replayer:
        assert list(ask(replayer.url, ["anything"])) == ANSWERS[1:]


def test_a_socket_to_a_base_url_works_beside_interception(monkeypatch):
    """The SDK's library takes `ws://` through HTTPS_PROXY, so it asks the proxy for a tunnel to itself."""

    def ask(service):
        with service, monkeypatch.context() as patch:
            use(service, patch)
            return list(ask_responses(os.environ["OPENAI_BASE_URL"].removesuffix("/v1")))

    with sockets.provider(sockets.responses) as url:
        recorder = Recorder({"openai": url})
        assert ask(recorder) == ANSWERS
    assert ask(Replayer(recorder.recordings, https=True, speed="max")) == ANSWERS


def ask_live(url, prompts=(*PROMPTS, "tools")):
    async def talk():
        answers = []
        client = genai.Client(api_key="k", http_options={"base_url": url})
        async with client.aio.live.connect(model="live", config={"response_modalities": ["TEXT"]}) as session:
            for prompt in prompts:
                await session.send_client_content(turns={"role": "user", "parts": [{"text": prompt}]})
                answers.append("")
                async for message in session.receive():
                    answers[-1] += message.text or ""
                    for each in message.tool_call.function_calls if message.tool_call else ():
                        result = {"id": each.id, "name": each.name, "response": {"ok": True}}
                        await session.send_tool_response(function_responses=result)
        return answers

    return asyncio.run(asyncio.wait_for(talk(), 30))


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"], ids=["through the proxy", "direct"])
def test_an_sdk_that_turns_the_base_url_into_wss_is_served_on_the_plain_port(no_proxy, monkeypatch):
    def ask(service):
        with service, monkeypatch.context() as patch:
            use(service, patch)
            patch.setenv("no_proxy", no_proxy)
            return ask_live(os.environ["GOOGLE_GEMINI_BASE_URL"], PROMPTS)

    with sockets.provider(sockets.live) as url:
        recorder = Recorder({"gemini": url})
        assert ask(recorder) == ANSWERS
    assert ask(Replayer(recorder.recordings, speed="max")) == ANSWERS


def test_the_gemini_sdk_over_websocket(tls, monkeypatch):
    """The SDK speaks only wss, so it is reached by interception."""

    def ask(service, *prompts):
        with service, monkeypatch.context() as patch:
            use(service, patch)
            return ask_live(url, *prompts)

    with sockets.provider(sockets.live, tls) as url:
        serving = {"https": True, "intercept": url}
        recorder = Recorder(**serving)
        assert ask(recorder) == [*ANSWERS, "Both ran."]
    recordings = recorder.recordings
    assert [(each.outcome, each.dialect, each.model, each.text) for each in recorder.audits[1:]] == [
        ("complete", "gemini-live", "live", text) for text in (*ANSWERS, "", "Both ran.")
    ]
    assert [(each.name, each.arguments) for each in recorder.audits[3].tool_calls] == [("a", {"n": 1}), ("b", {"n": 1})]
    assert [each.id for each in recordings[4].request.tool_results] == ["a", "b"]
    serving["speed"] = "max"
    assert ask(Replayer(recordings, match="request", **serving)) == [*ANSWERS, "Both ran."]
    assert ask(Replayer(recordings[2], match="any", **serving), ["anything"]) == ANSWERS[1:]
    for fault, code in (("end", 1000), ("error", 1011), ("close", 1006)):
        with pytest.raises(genai.errors.APIError) as raised:
            ask(Replayer(recordings, fault=fault, at=3, **serving))
        assert raised.value.code == code


def by_httpx(url):
    got = b""
    with httpx.Client(http1=url.startswith("https"), http2=True) as client:
        try:
            with client.stream("POST", url, content=b"{}") as response:
                assert response.http_version == "HTTP/2"
                for data in response.iter_raw():
                    got += data
        except httpx.RemoteProtocolError as error:
            return got, str(error)
    return got, ""


def by_curl(url):
    secure = url.startswith("https")
    speak = "--http2" if secure else "--http2-prior-knowledge"
    command = [curl(http2=True, trusts_variables=secure), "-sSN", speak, "-d", "{}", url]
    done = subprocess.run(command, capture_output=True, timeout=60)
    return done.stdout, done.stderr.decode()


NODE = """
const http2 = require("http2"), url = new URL(process.argv[1]);
const fail = (error) => console.error(error.message);
const session = http2.connect(url.origin).on("error", fail);
const stream = session.request({":method": "POST", ":path": url.pathname}).on("error", fail);
stream.on("data", (data) => process.stdout.write(data)).on("close", () => session.close()).end("{}");
"""


def by_node(url):
    done = subprocess.run([program("node"), "-e", NODE, url], capture_output=True, timeout=60)
    return done.stdout, done.stderr.decode()


# What each client says of RST_STREAM with ENHANCE_YOUR_CALM (11), and of GOAWAY with PROTOCOL_ERROR (1).
CLIENTS = {
    "httpx": (by_httpx, "error_code:11", "ConnectionTerminated error_code:1"),
    "curl": (by_curl, "ENHANCE_YOUR_CALM", "curl: ("),
    "node": (by_node, "NGHTTP2_ENHANCE_YOUR_CALM", "Session closed with error code 1"),
}


@pytest.mark.parametrize("secure", [False, True], ids=["plain-port", "intercepted"])
@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_over_http2(name, secure, tls, monkeypatch, stack):
    ask, reset_said, goaway_said = CLIENTS[name]
    whole = body_of(sample())
    half = whole[: len(whole) // 2]

    def answer(peer, request):
        peer.head(request)
        if len(origin.requests) == 1:
            return peer.send(request.number, whole, end=True)
        peer.send(request.number, half)
        peer.reset(request.number, ErrorCodes.ENHANCE_YOUR_CALM)

    def through(service):
        with monkeypatch.context() as patch:
            use(service, patch)
            return ask(f"{origin.url if secure else service.url}/v1/messages")

    origin = stack.enter_context(closing(Http2Upstream(answer, tls if secure else None)))
    serving = {"https": True, "intercept": origin.url} if secure else {}
    with Recorder(origin.url, **serving) as recorder:
        assert through(recorder) == (whole, "")
        got, error = through(recorder)
        assert (got, reset_said in error) == (half, True), error
        recordings = recorded(recorder, 2)
    assert [each.protocol for each in recordings] == ["HTTP/2"] * 2
    assert [each.outcome for each in recorder.audits] == ["complete", "interrupted"]
    assert "(RST_STREAM, ENHANCE_YOUR_CALM)" in recorder.audits[1].verdict
    with Replayer(recordings, match="request", **serving) as replayer:
        assert (through(replayer), through(replayer)) == ((whole, ""), (got, error))
    with Replayer(recordings[0], fault=f"goaway=PROTOCOL_ERROR@byte:{len(half)}", **serving) as replayer:
        got, error = through(replayer)
        assert (got, goaway_said in error) == (half, True), error


def test_grpc_on_the_plain_port_gets_a_clear_error(upstream):
    for service in (Recorder(upstream(b"").url), Replayer(sample())):
        with service, grpc.insecure_channel(service.url.removeprefix("http://")) as channel:
            with pytest.raises(grpc.RpcError) as raised:
                channel.unary_unary("/test.Echo/Say")(b"hi", timeout=20)
        assert raised.value.code() == grpc.StatusCode.UNIMPLEMENTED
        assert "gRPC is neither recorded nor replayed" in raised.value.details()


def test_grpc_that_is_intercepted_works_both_ways_and_is_not_recorded(tmp_path, monkeypatch, stack):
    """grpc-js gives no sign of itself before TLS. Here a plain tunnel hides this client's."""

    def echo(messages, context):
        for message in messages:
            if message == b"stop":
                context.abort(grpc.StatusCode.NOT_FOUND, "no more")
            yield message * 2

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    leaf = authority.issue_cert("localhost")
    handlers = grpc.method_handlers_generic_handler("test.Echo", {"Say": grpc.stream_stream_rpc_method_handler(echo)})
    server = grpc.server(ThreadPoolExecutor(2), [handlers])
    keys = [(leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes())]
    target = f"localhost:{server.add_secure_port('127.0.0.1:0', grpc.ssl_server_credentials(keys))}"
    server.start()
    stack.callback(server.stop, 0)

    with Recorder(https=True, intercept=target) as recorder:
        door = stack.enter_context(closing(Tunnel(recorder.url, target)))
        credentials = grpc.ssl_channel_credentials(recorder.certificate.read_bytes())
        with grpc.secure_channel(f"localhost:{door.port}", credentials) as channel:
            say = channel.stream_stream("/test.Echo/Say")
            outbox = queue.Queue()
            replies = say(iter(outbox.get, None), timeout=20)
            for message in (b"a", b"b" * 300_000):
                outbox.put(message)
                assert next(replies) == message * 2
            outbox.put(None)
            assert (list(replies), replies.code()) == ([], grpc.StatusCode.OK)
            with pytest.raises(grpc.RpcError) as raised:
                list(say(iter([b"stop"]), timeout=20))
    assert (raised.value.code(), raised.value.details()) == (grpc.StatusCode.NOT_FOUND, "no more")
    assert recorder.recordings == []


class Tunnel(Upstream):
    """Takes each connection to `target` by a bare CONNECT to the proxy."""

    def __init__(self, proxy_url, target):
        self._proxy_url, self._target = proxy_url, target
        super().__init__(None)

    def _serve(self, connection):
        with connection, connect(self._proxy_url) as proxy:
            proxy.send(f"CONNECT {self._target} HTTP/1.1\r\nHost: {self._target}\r\n\r\n".encode())
            proxy.read_head()
            other = {connection: proxy.socket, proxy.socket: connection}
            with suppress(OSError):
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

"""Programs that know nothing of ssetape, by base URL and by interception."""

import http.client
import os
import select
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ssetape import Recorder
from ssetape.proxy.routes import Routes
from tests.streams import HEALTHY
from tests.support import (
    CUT,
    WEATHER_TEXT,
    WINDOWS,
    body_of,
    call,
    cli,
    cli_json,
    curl,
    eventually,
    program,
    response,
    sample,
    serving,
    streamed,
)

SDKS = """
import sys, anthropic, openai
from google import genai
url = sys.argv[1] if sys.argv[1:] else None
with anthropic.Anthropic(base_url=url, api_key="k").messages.stream(model="m", max_tokens=9, messages=[]) as s:
    print(s.get_final_text())
client = openai.OpenAI(base_url=url and url + "/v1", api_key="k")
chunks = client.chat.completions.create(model="m", messages=[], stream=True)
print("".join(chunk.choices[0].delta.content or "" for chunk in chunks))
client = genai.Client(api_key="k", http_options={"base_url": url})
print("".join(chunk.text for chunk in client.models.generate_content_stream(model="m", contents="hi")))
"""
NODE = """
const url = (process.argv[2] ?? process.env.ANTHROPIC_BASE_URL) + "/v1/messages";
const response = await fetch(url, { method: "POST", body: "{}" });
process.stdout.write(await response.text());
"""
CURL = '"$0" -sSN -d "{}" "${1:-$ANTHROPIC_BASE_URL}/v1/messages"'


def provider(peer, request):
    name = "gemini" if b":stream" in request.line else "openai-chat" if b"chat" in request.line else "anthropic"
    peer.send(streamed(*HEALTHY[name].chunks))


@pytest.mark.parametrize("way", ["base-url", "https"])
@pytest.mark.parametrize("client", ["python", "node", "curl"])
def test_unmodified_programs_are_recorded_and_replayed_offline(upstream, tls, monkeypatch, client, way):
    origin = upstream(provider, tls)
    Path("app.py").write_text(SDKS)
    Path("app.mjs").write_text(NODE)
    command = [sys.executable, "app.py"]
    expected = f"{WEATHER_TEXT}\nTides in 港\nThe 灯台 is lit.\n"
    if client == "node":
        command = [program("node"), "app.mjs"]
    elif client == "curl":
        command = [program("sh"), "-c", CURL, curl(trusts_variables=way == "https")]
    if client != "python":
        expected = body_of(sample()).decode()
    for name, path in (("ANTHROPIC_BASE_URL", ""), ("OPENAI_BASE_URL", "/v1"), ("GOOGLE_GEMINI_BASE_URL", "")):
        monkeypatch.setenv(name, origin.url + path)
    options = ["--https"] if way == "https" else []
    command += [origin.url] if way == "https" else []

    assert cli("record", *options, *(["--intercept", "localhost"] if options else []), "--", *command).out == expected
    assert [row["outcome"] for row in cli_json("list")] == ["complete"] * len(origin.requests)
    assert len(origin.requests) == (3 if client == "python" else 1)
    origin.close()
    assert cli("replay", *options, "--", *command).out == expected
    assert not Path("config").exists(), "with a command, the authority's key stays in memory"


def test_a_summary_of_broken_streams_follows_the_command(upstream):
    origin = upstream(streamed(*sample(CUT).chunks))
    Path("app.mjs").write_text(NODE)
    result = cli("record", "--upstream", origin.url, "--", program("node"), "app.mjs")
    assert "recorded 1 exchange, 1 broken" in result.err and "ssetape show 1" in result.err


def where(routes, path):
    upstream, target = routes.resolve(path)
    return upstream.origin + target


def test_routes():
    routes = Routes(
        ["mine=http://gw.test/a?v=1", "xai=http://x.test/v1"], {"OPENAI_BASE_URL": "https://gw.test/api/v4/"}
    )
    assert where(routes, "/anthropic/v1/messages") == "https://api.anthropic.com/v1/messages"
    assert where(routes, "/openai/v1/chat/completions") == "https://gw.test/api/v4/chat/completions"
    assert where(routes, "/xai/v1/models") == where(routes, "/xai/models") == "http://x.test/v1/models"
    assert where(routes, "/mine/b?c=d") == "http://gw.test/a/b?c=d&v=1"
    assert routes.resolve("/anthropic.evil.test/") is routes.resolve("/v1/messages") is None


def test_one_providers_upstream_never_gets_anothers_key():
    routes = Routes("https://api.anthropic.com", {})
    assert where(routes, "/v1/messages") == "https://api.anthropic.com/v1/messages"
    assert where(routes, "/openai/v1/responses") == "https://api.openai.com/v1/responses"
    routes = Routes(None, {"OPENAI_API_KEY": "mine"})
    assert routes.infer("/v1/chat/completions", [("authorization", "Bearer for-groq")]) is None
    assert routes.infer("/v1/chat/completions", [("authorization", "Bearer mine")])[0].host == "api.openai.com"


def test_a_path_with_no_route_gets_the_list_of_routes():
    with Recorder() as recorder:
        unknown = call(recorder.url, "/nowhere")
    assert unknown.status == 404 and "/anthropic, /openai, /gemini, /xai" in unknown.error


def through(proxy_url, origin, cafile):
    """A strict TLS client that goes through the proxy."""
    context = ssl.create_default_context(cafile=cafile)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    connection = http.client.HTTPSConnection(proxy_url.removeprefix("http://"), context=context, timeout=20)
    connection.set_tunnel("localhost", origin.port)
    with closing(connection):
        connection.request("GET", "/")
        return connection.getresponse().read()


def test_other_hosts_are_tunnelled_untouched(upstream, tls):
    origin = upstream(response(b"private"), tls)
    with Recorder(https=True) as recorder:
        assert through(recorder.url, origin, "upstream-ca.pem") == b"private"
        assert Path("upstream-ca.pem").read_text() in Path(recorder.env["SSL_CERT_FILE"]).read_text()
    assert recorder.recordings == []


def test_the_kept_authority_is_private_and_a_distrustful_client_is_told_what_to_set(upstream, tls):
    origin = upstream(response(b"ok"), tls)
    certificate = Path(cli("ca").out.strip())
    if not WINDOWS:  # where a file has no mode
        assert {stat.S_IMODE(path.stat().st_mode) for path in certificate.parent.glob("*.pem")} == {0o600}
    with serving("record", "--https", "--intercept", "localhost") as recorder:
        assert through(recorder.url, origin, certificate) == b"ok"
        with pytest.raises(ssl.SSLCertVerificationError):
            through(recorder.url, origin, "upstream-ca.pem")
        eventually(lambda: f"CURL_CA_BUNDLE to {certificate}" in recorder.read_log())
    assert [row["host"] for row in cli_json("list")] == [f"localhost:{origin.port}"]


def test_a_client_that_refuses_the_certificate_after_the_handshake_is_told_too(upstream, tls):
    said = []
    with Recorder(https=True, intercept="localhost", log=said.append) as recorder:
        environ = os.environ | recorder.env
        del environ["NODE_EXTRA_CA_CERTS"], environ["SSL_CERT_FILE"]
        code = f"fetch('{upstream(response(), tls).url}')"
        assert subprocess.run([program("node"), "-e", code], env=environ, capture_output=True).returncode
        assert "NODE_EXTRA_CA_CERTS" in eventually(lambda: said)[0]


@pytest.mark.parametrize("bypassed", [False, True])
def test_the_users_own_proxy_is_honoured(upstream, tls, monkeypatch, bypassed):
    origin = upstream(response(b"ok"), tls)

    def tunnel(peer, _):
        with socket.create_connection(("127.0.0.1", origin.port)) as onward:
            peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([peer.socket, onward], [], [])[0][0]).recv(1 << 16):
                (onward if ready is peer.socket else peer.socket).sendall(data)

    outbound = upstream(tunnel)
    monkeypatch.setenv("HTTPS_PROXY", outbound.url.replace("//", "//me:pw@"))
    monkeypatch.setenv("NO_PROXY", "localhost" if bypassed else "other.test")
    with Recorder(origin.url) as recorder:
        assert call(recorder.url).body == b"ok"
    asked = [(each.line.split()[1].decode(), each.header("proxy-authorization")) for each in outbound.requests]
    assert asked == ([] if bypassed else [(f"localhost:{origin.port}", "Basic bWU6cHc=")])

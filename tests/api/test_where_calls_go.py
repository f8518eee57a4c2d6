"""Recording never changes where a call goes, and leaves working what worked without it."""

import json
import os
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import certifi
import pytest
import trustme

from ssetape import Recorder, Replayer
from ssetape.core.providers import PROVIDERS
from tests.node import node_app
from tests.support import WEATHER, call, cli, eventually, response

BASE_URL_VARIABLES = {name for provider in PROVIDERS for name in provider.variables}
GET = "from urllib.request import urlopen; import os, sys\n"


def run(service, code, *args):
    """Run Python, or a command, with the server's variables."""
    command = [sys.executable, "-c", code, *args] if isinstance(code, str) else code
    result = subprocess.run(command, env=os.environ | service.env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def hosts_of(recorder):
    return [recording.request.host for recording in recorder.recordings]


def test_only_a_variable_that_is_set_or_chosen_is_redirected(fence, monkeypatch):
    def redirected(*upstream):
        with Recorder(*upstream) as recorder:
            return recorder.env.keys() & BASE_URL_VARIABLES

    assert redirected() == set()
    assert redirected({"ollama": "http://127.0.0.1:1"}) == {"OLLAMA_HOST", "OLLAMA_API_BASE"}
    assert redirected("https://api.x.ai") == {"XAI_BASE_URL", "XAI_API_BASE"}
    Path(".env").write_text("OPENAI_API_BASE=https://gateway.test/v1\n")
    for_all = redirected("http://127.0.0.1:1")
    assert "ANTHROPIC_BASE_URL" in for_all and not for_all & {"OPENAI_BASE_URL", "OPENAI_API_BASE"}
    monkeypatch.setenv("GEMINI_API_BASE", "https://gateway.test/v1beta")
    assert redirected() == {"GEMINI_API_BASE"}


def test_a_gateways_key_goes_to_the_gateway_that_dotenv_names(internet):
    Path(".env").write_text("GATEWAY=https://gateway.test\nOPENAI_BASE_URL=${GATEWAY}/v1\nOPENAI_API_KEY=for-gateway\n")
    internet.answer = response(b'{"data": []}', content_type="application/json")
    code = "import dotenv, openai; dotenv.load_dotenv(); openai.OpenAI().models.list()"
    with Recorder() as recorder:
        run(recorder, code)
    assert [(each.host, each.header("authorization")) for each in internet.requests] == [
        ("gateway.test", "Bearer for-gateway")
    ]
    assert hosts_of(recorder) == ["gateway.test"]
    with Replayer(speed="max") as replayer:
        run(replayer, code)
    assert len(internet.requests) == len(replayer.requests) == 1


def test_a_profiles_token_goes_to_the_profiles_host(internet, monkeypatch):
    profile = {"base_url": "https://gateway.test", "authentication": {"type": "user_oauth"}}
    for folder, content in (("configs", profile), ("credentials", {"type": "oauth_token", "access_token": "mine"})):
        Path(folder).mkdir()
        Path(folder, "work.json").touch(0o600)
        Path(folder, "work.json").write_text(json.dumps(content))
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(Path.cwd()))
    monkeypatch.setenv("ANTHROPIC_PROFILE", "work")
    internet.answer = response(b'{"data": []}', content_type="application/json")
    with Recorder() as recorder:
        run(recorder, "import anthropic; anthropic.Anthropic().models.list()")
    assert [(each.host, each.header("authorization")) for each in internet.requests] == [
        ("gateway.test", "Bearer mine")
    ]
    assert recorder.reached == ["gateway.test"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", b"\xef\xbb\xbfOPENAI_BASE_URL=https://gateway.test/v1\r\n"),
        (".env", "OPENAI_BASE_URL=https://gateway.test/v1\r\n".encode("utf-16")),
        (".env.local", b"not a line\nexport GROQ_BASE_URL = 'https://gateway.test' # caf\xe9\n"),
        (".env.development", b"HOST=gateway.test\nANTHROPIC_BASE_URL=https://$HOST\n"),
        ("../.env", b"LLM_BASE_URL=${UNSET:-https://gateway.test}\n"),
    ],
    ids=["bom", "powershell", "untidy", "bare-reference", "above"],
)
def test_env_files_as_people_save_them(internet, monkeypatch, name, content):
    Path("app").mkdir()
    monkeypatch.chdir("app")
    Path(name).write_bytes(content)
    Path(".env.example").write_text("OPENAI_BASE_URL=https://other.test\n")
    with Recorder() as recorder:
        run(recorder, GET + "urlopen('https://gateway.test').read(); urlopen('https://other.test').read()")
    assert internet.hosts == ["gateway.test", "other.test"] and hosts_of(recorder) == ["gateway.test"]


def test_a_plain_gateway_in_dotenv_is_left_alone_and_named():
    Path(".env").write_text("OPENAI_BASE_URL=http://user:secret@localhost:4000/v1\n")
    said = []
    with Recorder(log=said.append) as recorder:
        assert "OPENAI_BASE_URL" not in recorder.env
    (line,) = said
    assert ".env sets OPENAI_BASE_URL" in line and line.endswith("--upstream openai=http://localhost:4000/v1")


def test_a_run_with_no_call_names_the_hosts_that_might_be_a_models(internet):
    result = cli("record", "--", sys.executable, "-c", GET + "urlopen('https://llm.test').read()")
    assert "it reached llm.test: if a model is there, add --intercept HOST" in result.err


def test_no_https_sets_no_proxy_and_no_roots():
    with Recorder(https=False) as recorder:
        assert recorder.env == {"SSETAPE_URL": recorder.url} and recorder.certificate is None


@pytest.mark.parametrize("https", [None, False])
def test_no_proxy_star_keeps_every_call_from_the_users_proxy(internet, upstream, monkeypatch, https):
    plain, secure_context = upstream(response(b"plain")), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority = trustme.CA()
    authority.issue_cert("localhost").configure_cert(secure_context)
    authority.cert_pem.write_to_path(internet.certificate, append=True)
    secure = upstream(response(b"secure"), secure_context)
    monkeypatch.setenv("HTTP_PROXY", internet.url)
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("LLM_BASE_URL", secure.url)
    code = GET + "for url in sys.argv[1:]: print(urlopen(url).read().decode())"
    with Recorder(https=https) as recorder:
        assert run(recorder, code, plain.url.replace("127.0.0.1", "localhost"), secure.url) == ["plain", "secure"]
    assert internet.tunnels == [] and len(recorder.recordings) == (https is None)


def test_no_proxy_cannot_hide_a_model_host_and_holds_for_the_rest(monkeypatch):
    monkeypatch.setenv("NO_PROXY", ".openai.com,corp.test,eu-west-1.amazonaws.com,10.0.0.0/8")
    with Recorder() as recorder:
        assert recorder.env["NO_PROXY"] == recorder.env["no_proxy"] == "corp.test,10.0.0.0/8"


def test_a_proxy_and_a_root_in_dotenv_are_still_used(internet, monkeypatch):
    Path(".env").write_text(f"HTTPS_PROXY={internet.url}\nSSL_CERT_FILE='{internet.certificate}'\n")
    for name in ("HTTPS_PROXY", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.delenv(name)
    monkeypatch.delenv("AWS_CA_BUNDLE")
    with Recorder() as recorder:
        run(recorder, GET + "urlopen('https://api.x.ai').read(); urlopen('https://other.test').read()")
    assert internet.hosts == ["api.x.ai", "other.test"]


def test_behind_a_socks_proxy_nothing_is_intercepted(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    said = []
    with Recorder(log=said.append) as recorder:
        assert "HTTPS_PROXY" not in recorder.env and "SOCKS" in said[0]


@pytest.mark.parametrize("place", ["system", "SSL_CERT_DIR", "CURL_CA_BUNDLE"])
def test_a_companys_root_is_trusted_by_the_app_and_upstream(upstream, tls, monkeypatch, place):
    root = Path("upstream-ca.pem").resolve()
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    if place == "system":
        if sys.platform != "linux":
            pytest.skip("there the system itself checks upstream, and its store cannot be stood in for")
        for module in ("ssetape.system.roots", "ssetape.proxy.roots"):
            monkeypatch.setattr(f"{module}.system_roots", root.read_bytes)
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(Path("absent.pem").resolve()))  # so the bundles are made anew
    elif place == "SSL_CERT_DIR":
        Path("0123abcd.0").write_bytes(root.read_bytes())
        monkeypatch.setenv(place, str(Path.cwd()))
    else:
        monkeypatch.setenv(place, str(root))
    with Recorder(upstream(response(b"ok"), tls).url) as recorder:
        assert call(recorder.url).body == b"ok"
        bundle = ssl.create_default_context(cafile=recorder.env["REQUESTS_CA_BUNDLE"]).get_ca_certs(binary_form=True)
    assert ssl.PEM_cert_to_DER_cert(root.read_text()) in bundle
    assert set(ssl.create_default_context(cafile=certifi.where()).get_ca_certs(binary_form=True)) < set(bundle)


def test_servers_share_one_authority_and_its_files():
    def variables(_):
        with Replayer(WEATHER) as replayer:
            return replayer.env["SSL_CERT_FILE"], replayer.certificate

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(variables, range(4)))) == 1


def test_the_apps_own_sitecustomize_still_runs(monkeypatch):
    Path("sitecustomize.py").write_text("MINE = 'mine'")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    with Recorder() as recorder:
        assert run(recorder, "import sys; print(sys.modules['sitecustomize'].MINE)") == ["mine"]


PINNED = """
import ssl, sys, urllib.request
context = ssl.create_default_context(cafile=sys.argv[1])
for _ in range(3):
    try:
        print(urllib.request.urlopen("https://api.openai.com/", context=context).read().decode())
    except OSError:
        print("refused")
"""


def test_a_client_with_its_own_roots_is_tunnelled_from_its_second_try(internet):
    said = []
    with Recorder(log=said.append) as recorder:
        printed = run(recorder, PINNED, str(internet.certificate))
        run(recorder, "import httpx2; httpx2.get('https://api.openai.com/')")
    assert printed[0] == "refused" and printed[2] == "hello"
    assert hosts_of(recorder) == ["api.openai.com"], "a client that trusts us is still recorded"
    assert len(said) == 1 and "is not recorded" in said[0]


GRPC = """
import grpc, sys
credentials = grpc.ssl_channel_credentials(open("upstream-ca.pem", "rb").read())
try:
    print(grpc.secure_channel(sys.argv[1], credentials).unary_unary("/echo/Echo")(b"echoed", timeout=60).decode())
except grpc.RpcError as error:
    print(error.code().name)
"""
GRPC_SERVER = """
import grpc, sys, trustme
from concurrent.futures import ThreadPoolExecutor
authority = trustme.CA()
authority.cert_pem.write_to_path("upstream-ca.pem")
leaf = authority.issue_cert("localhost")
echo = grpc.method_handlers_generic_handler("echo", {"Echo": grpc.unary_unary_rpc_method_handler(lambda sent, _: sent)})
server = grpc.server(ThreadPoolExecutor(1), [echo])
pair = leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes()
port = server.add_secure_port("localhost:0", grpc.ssl_server_credentials([pair]))
server.start()
print(f"localhost:{port}", flush=True)
sys.stdin.read()
"""


def test_grpc_is_tunnelled_while_recording_and_stopped_in_a_replay(stack):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    address = stack.enter_context(subprocess.Popen([sys.executable, "-c", GRPC_SERVER], **pipes)).stdout.readline()
    address, said = address.strip(), []
    with Recorder(intercept=address, log=said.append) as recorder:
        assert run(recorder, GRPC, address) == ["echoed"]
    assert "is not recorded. It speaks gRPC" in said[0]
    with Replayer(WEATHER, intercept=address) as replayer:
        assert run(replayer, GRPC, address) == ["UNAVAILABLE"]
    assert "was stopped. It speaks gRPC" in replayer.problem()


AIOHTTP = """
import aiohttp, asyncio

async def main():
    async with aiohttp.ClientSession("https://api.groq.com") as session, session.get("/aiohttp") as response:
        print(await response.text())

asyncio.run(main())
"""
NODE_AGENTS = """
import https from "node:https";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";

const agent = new https.Agent({ keepAlive: true });
console.log(await text(await new Promise((got) => https.get("https://api.groq.com/agent", { agent }, got))));
const socket = connect(443, "api.groq.com", { servername: "api.groq.com" }, () => {
  socket.write("GET /raw HTTP/1.1\\r\\nHost: api.groq.com\\r\\nConnection: close\\r\\n\\r\\n");
});
console.log((await text(socket)).slice(-5));
"""


@pytest.mark.parametrize("client", ["aiohttp", "node"])
def test_clients_that_ignore_the_proxy_are_caught(internet, client):
    command = AIOHTTP if client == "aiohttp" else node_app(NODE_AGENTS)
    with Recorder() as recorder:
        printed = run(recorder, command)
        assert set(printed) == {"hello"} and eventually(lambda: hosts_of(recorder)) == internet.hosts
    with Replayer() as replayer:
        assert run(replayer, command) == printed
    assert len(internet.requests) == len(replayer.requests) == len(printed)

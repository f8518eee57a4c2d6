import os
import re
import ssl
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from ssetape import Recorder
from tests.internet import Fence, Internet, new_authority, present
from tests.support import WINDOWS, Upstream

pytest_plugins = ["pytester"]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=20_000)
settings.load_profile("seeded")
_FROM_OUTSIDE = re.compile(
    r"(ANTHROPIC|OPENAI|GOOGLE|GEMINI|XAI|AZURE|AWS|CO|COHERE|OLLAMA)_|SSETAPE_(DB|URL)|\w+_proxy$", re.IGNORECASE
)


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch):
    """Each test has a folder of its own, and no key, base URL or proxy from outside."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("WIN_PD_OVERRIDE_APPDATA", str(tmp_path / "config"))  # the same, for platformdirs on Windows
    if WINDOWS:  # where the tests' own apps could not print their answers to a pipe
        monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    for name in list(os.environ):
        if _FROM_OUTSIDE.match(name):
            monkeypatch.delenv(name)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def upstream(stack):
    return lambda answer, tls=None: stack.enter_context(closing(Upstream(answer, tls)))


@pytest.fixture
def proxied(stack, upstream):
    """Starts an upstream with this answer, and a recorder before it."""

    def start(answer, tls=None, prefix="", **options):
        origin = upstream(answer, tls)
        return origin, stack.enter_context(Recorder(origin.url + prefix, **options))

    return start


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server context for localhost, whose authority SSL_CERT_FILE names."""
    authority, context = new_authority(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    present(context, authority, "localhost")
    authority.cert_pem.write_to_path(tmp_path / "upstream-ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "upstream-ca.pem"))
    return context


@pytest.fixture
def fence(tmp_path, monkeypatch):
    """Fails a test that tried to leave loopback. A test that names a real host must use it."""
    fence = Fence(tmp_path, monkeypatch)
    yield fence
    assert fence.refused() == []


@pytest.fixture
def internet(fence, stack, tmp_path, monkeypatch):
    """Stands in for every HTTPS host, as the user's own proxy."""
    return stack.enter_context(closing(Internet(tmp_path, monkeypatch)))

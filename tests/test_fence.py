"""The fence that other tests rely on. Its own trials ask for a loopback address that it does not list."""

import subprocess
import sys

from ssetape import Recorder
from tests.support import call, program


def test_the_fence_holds_the_proxy_and_its_children(fence, upstream):
    port = upstream(b"").port
    with Recorder(f"http://127.0.0.2:{port}") as recorder:
        assert call(recorder.url).status == 502
    python = [sys.executable, "-c", f"import socket; socket.create_connection(('127.0.0.3', {port}))"]
    node = [program("node"), "-e", f"fetch('https://127.0.0.4:{port}')"]
    on_a_loop = [sys.executable, "-c", f"import asyncio; asyncio.run(asyncio.open_connection('127.0.0.5', {port}))"]
    for command in (python, node, on_a_loop):
        assert b"fence refused" in subprocess.run(command, capture_output=True).stderr
    assert fence.refused() == ["127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5"]

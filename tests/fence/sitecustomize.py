"""Keeps a Python process on loopback, whatever the product does.

While SSETAPE_TESTS_FENCE names a file, a lookup of any other host, or a connection to one, is written there and
refused before it reaches the system. Children load this module through PYTHONPATH.
"""

import importlib.util
import os
import socket
import sys

_LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1")


def _check(host):
    log = os.environ.get("SSETAPE_TESTS_FENCE")
    host = host.decode() if isinstance(host, bytes) else host
    if log and host not in _LOOPBACK:
        with open(log, "a") as file:
            file.write(f"{host}\n")
        raise socket.gaierror(socket.EAI_NONAME, f"the tests' fence refused {host}")


def _audit(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        _check(args[0])
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        _check(args[1][0])


def _fence_uvloop():
    """libuv looks up and connects by itself, so Python raises no audit event."""
    from uvloop import Loop

    lookup, connect, sock_connect = Loop.getaddrinfo, Loop.create_connection, Loop.sock_connect

    def fenced_lookup(loop, host, *args, **options):
        _check(host)
        return lookup(loop, host, *args, **options)

    def fenced_connect(loop, factory, host=None, *args, **options):
        _check(host)
        return connect(loop, factory, host, *args, **options)

    def fenced_sock_connect(loop, sock, address):
        _audit("socket.connect", (sock, address))
        return sock_connect(loop, sock, address)

    Loop.getaddrinfo, Loop.create_connection, Loop.sock_connect = fenced_lookup, fenced_connect, fenced_sock_connect


def _fence_proactor():
    """So does asyncio's own loop on Windows, for a numeric address."""
    from asyncio import IocpProactor

    connect = IocpProactor.connect

    def fenced_connect(proactor, sock, address):
        _audit("socket.connect", (sock, address))
        return connect(proactor, sock, address)

    IocpProactor.connect = fenced_connect


sys.addaudithook(_audit)
if sys.platform == "win32":
    _fence_proactor()
if importlib.util.find_spec("uvloop"):
    _fence_uvloop()

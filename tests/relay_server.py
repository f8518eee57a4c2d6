"""A small server that passes a Chat Completions answer on in its own format, with the flaws that it is told to have.

python relay_server.py PORT [FLAW...]
"""

import json
import os
import sys
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

HOLD_S = 0.6


class Unfinished(Exception):
    pass


def tokens(base_url):
    base = urlsplit(base_url)
    connection = HTTPConnection(base.netloc)
    finished = False
    try:
        connection.request("POST", f"{base.path}/chat/completions", b"{}")
        with connection.getresponse() as response:
            data = ""
            for line in lines(response):
                if line.startswith("data:"):
                    data += line[5:].strip()
                elif data == "[DONE]":
                    break
                elif data and not line:
                    (choice,), data = json.loads(data)["choices"], ""
                    finished |= bool(choice["finish_reason"])
                    if text := choice["delta"].get("content"):
                        yield text
    except (OSError, HTTPException, ValueError, KeyError) as error:
        raise Unfinished from error
    finally:
        connection.close()
    if not finished:
        raise Unfinished


def lines(response):
    rest, after_cr = b"", False
    while byte := response.read(1):
        if byte not in b"\r\n":
            rest += byte
        elif not (after_cr and byte == b"\n"):
            yield rest.decode()
            rest = b""
        after_cr = byte == b"\r"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if "get-only" in self.server.flaws:
            return self.send_error(405)
        if "private" in self.server.flaws and (self.headers["x-key"], body) != ("open-sesame", b'{"q":1}'):
            return self.send_error(403)
        self.do_GET()

    def do_GET(self):
        flaws = self.server.flaws
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        try:
            self.relay(["canned"] if "canned" in flaws else tokens(self.server.base_url))
        except Unfinished:
            if "crashes" in flaws:
                os._exit(7)
            while "pings-for-ever" in flaws:
                self.event("ping")
                time.sleep(0.05)
            if "saves" in flaws:
                print("saved the answer")
            if "hides-failure" not in flaws:
                self.event("failed")
        self.event("done")

    def relay(self, pieces):
        for number, text in enumerate(pieces, 1):
            if number == 1 and "holds" in self.server.flaws:
                time.sleep(HOLD_S)
            if not (number == 4 and "drops-fourth" in self.server.flaws):
                self.event("token", delta={"text": text})

    def event(self, name, **data):
        try:
            self.wfile.write(f"event: {name}\ndata: {json.dumps(data)}\n\n".encode())
        except OSError:
            if "reads-on" not in self.server.flaws:
                raise

    def log_message(self, *_):
        pass


class Relay(ThreadingTCPServer):
    """No HTTPServer: that looks up its own name as it starts, which on macOS can take 35 s."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, port, base_url, *flaws):
        super().__init__(("127.0.0.1", port), Handler)
        self.base_url, self.flaws = base_url, flaws
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def handle_error(self, *_):
        """A client that leaves is no news."""


@contextmanager
def relaying(base_url, *flaws):
    with Relay(0, base_url, *flaws) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()


if __name__ == "__main__":
    Relay(int(sys.argv[1]), os.environ["OPENAI_BASE_URL"], *sys.argv[2:]).serve_forever()

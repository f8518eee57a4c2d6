"""Every HTTPS host in the world, on loopback, and a fence around the tests that name one."""

import json
import os
import ssl
from pathlib import Path

import trustme

from tests.support import WINE, Peer, Upstream, response

_FENCE = Path(__file__).parent / "fence"


def new_authority():
    """Wine refuses the one ECDSA signature in 128 that holds a number with a leading zero byte."""
    return trustme.CA(key_type=trustme.KeyType.RSA if WINE else trustme.KeyType.ECDSA)


def present(context, authority, host):
    """Give a server its certificate, and the root to send with it: Wine checks trust only in a root that it sees."""
    chain = authority.issue_cert(host).private_key_and_cert_chain_pem.bytes() + authority.cert_pem.bytes()
    with trustme.Blob(chain).tempfile() as path:
        context.load_cert_chain(path)


class Fence:
    """Refuses every host but this machine, in this process and in its Python and Node children."""

    def __init__(self, folder, monkeypatch):
        import tests.fence.sitecustomize  # noqa: F401

        self._log = folder / "fence.log"
        self._log.touch()
        monkeypatch.setenv("SSETAPE_TESTS_FENCE", str(self._log))
        monkeypatch.setenv("PYTHONPATH", str(_FENCE), prepend=os.pathsep)
        monkeypatch.setenv("NODE_OPTIONS", f"--require {json.dumps(str(_FENCE / 'fence.cjs'))}", prepend=" ")
        # What these clients would otherwise fetch unasked: cloud credentials, and tables of prices and betas.
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")

    def refused(self):
        """The hosts that it has refused since the last time that it was asked."""
        hosts = self._log.read_text().split()
        self._log.write_text("")
        return hosts


class Internet:
    """An outbound proxy that plays each host itself, with a certificate from an authority of its own.

    `answer` is as for an Upstream. `tunnels` has the target of each CONNECT, and each of `requests` has its `host`.
    """

    def __init__(self, folder, monkeypatch):
        self.answer = response(b"hello")
        self.tunnels, self.requests = [], []
        self._authority = new_authority()
        self._proxy = Upstream(self._tunnel)
        self.url, self.certificate = self._proxy.url, folder / "internet-ca.pem"
        self._authority.cert_pem.write_to_path(self.certificate)
        monkeypatch.setenv("HTTPS_PROXY", self.url)
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"):
            monkeypatch.setenv(name, str(self.certificate))

    @property
    def hosts(self):
        return [request.host for request in self.requests]

    def _tunnel(self, outer, connect):
        target = connect.line.split()[1].decode()
        self.tunnels.append(target)
        host = target.rpartition(":")[0]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        present(context, self._authority, host)
        outer.send(b"HTTP/1.1 200 OK\r\n\r\n")
        with Peer(context.wrap_socket(outer.socket, server_side=True)) as peer:
            while (request := peer.read()).ending == "clean":
                request.host = host
                self.requests.append(request)
                if callable(self.answer):
                    self.answer(peer, request)
                else:
                    peer.send(self.answer)

    def close(self):
        self._proxy.close()

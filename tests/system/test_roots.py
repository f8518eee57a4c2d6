import ctypes
import ssl
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from ssetape.system.roots import system_roots
from tests.support import WINE, cli, response

SYSTEM_STORE_BY_NAME = 10
LOCAL_MACHINE = 0x20000
X509_ASN_ENCODING = 1
ADD_ALWAYS = 4
COMMIT = 3
# It asks through the proxy, and then directly, with nothing but the bundle that it was given.
APP = """
import os, sys, requests
print(requests.get(os.environ["SSETAPE_URL"]).status_code)
try:
    print(requests.get(sys.argv[1]).status_code)
except requests.exceptions.SSLError:
    print("refused")
"""


def test_the_systems_roots_are_certificates_that_a_client_can_load():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=system_roots().decode("latin-1"))
    assert context.cert_store_stats()["x509"] > 0


@contextmanager
def in_the_root_store(path):
    crypt, handle = ctypes.WinDLL("crypt32"), ctypes.c_void_p
    crypt.CertOpenStore.restype = handle
    store = handle(crypt.CertOpenStore(handle(SYSTEM_STORE_BY_NAME), 0, None, LOCAL_MACHINE, "ROOT"))
    root, added = ssl.PEM_cert_to_DER_cert(path.read_text()), handle()
    assert crypt.CertAddEncodedCertificateToStore(
        store, X509_ASN_ENCODING, root, len(root), ADD_ALWAYS, ctypes.byref(added)
    )
    crypt.CertControlStore(store, 0, COMMIT, None)
    try:
        yield
    finally:
        crypt.CertDeleteCertificateFromStore(added)
        crypt.CertCloseStore(store, 0)


@pytest.mark.skipif(not WINE, reason="it changes the trust store, and only Wine's is the tests' own")
def test_a_root_in_the_store_of_windows_is_trusted_upstream_and_by_the_app(upstream, tls, monkeypatch):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    url = upstream(response(b"ok"), tls).url
    record = ["record", "--upstream", url, "--", sys.executable, "-c", APP, url]
    assert cli(*record).out.split() == ["502", "refused"]
    with in_the_root_store(Path("upstream-ca.pem")):
        assert cli(*record).out.split() == ["200", "200"]

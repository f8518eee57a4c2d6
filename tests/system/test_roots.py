import ctypes
import ssl
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import trustme

from ssetape.system.roots import keychain_roots, system_roots
from tests.support import WINE, cli, posix_only, response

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


@pytest.mark.skipif(sys.platform == "darwin", reason="a new Mac's System keychain may hold no trusted root")
def test_the_systems_roots_are_certificates_that_a_client_can_load():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=system_roots().decode("latin-1"))
    assert context.cert_store_stats()["x509"] > 0


@posix_only("the stand-in for macOS's `security` is a shell script")
def test_a_certificate_in_the_keychain_that_macos_does_not_trust_is_left_out(tmp_path):
    distrusted, trusted, unasked = (trustme.CA().cert_pem.bytes() for _ in range(3))
    (tmp_path / "keychain").write_bytes(distrusted + trusted + unasked)
    (tmp_path / "trusted").write_bytes(trusted.strip())
    security = tmp_path / "security"
    security.write_text(
        f"""#!/bin/sh
        case "$1 $2 $3 $4 $5 $6" in
            find-certificate*) cat '{tmp_path}/keychain' ;;
            "verify-cert -p ssl -l -L -c") cmp "$7" '{tmp_path}/trusted' ;;
        esac"""
    )
    security.chmod(0o700)
    assert keychain_roots(str(security)) == trusted.strip()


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

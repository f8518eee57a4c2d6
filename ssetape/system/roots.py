"""The system's trust store, where a company's network puts its own root."""

import re
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([\w\s+/=]+)-----END CERTIFICATE-----")
_MACOS_KEYCHAIN = "/Library/Keychains/System.keychain"  # what an administrator has added to Apple's roots
_SERVER_AUTHENTICATION = "1.3.6.1.5.5.7.3.1"
_DISTRIBUTION_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


@cache
def system_roots() -> bytes:
    """The store as PEM, for clients that can only be given a file."""
    if sys.platform == "win32":
        roots = [
            ssl.DER_cert_to_PEM_cert(certificate)
            for certificate, encoding, uses in ssl.enum_certificates("ROOT")
            if encoding == "x509_asn" and (isinstance(uses, bool) or _SERVER_AUTHENTICATION in uses)
        ]
        return "".join(roots).encode()
    elif sys.platform == "darwin":
        return keychain_roots()
    else:
        for path in (*_DISTRIBUTION_BUNDLES, ssl.get_default_verify_paths().openssl_cafile):
            with suppress(OSError):
                return Path(path).read_bytes()
        return b""


def keychain_roots(security: str = "/usr/bin/security") -> bytes:
    """The keychain also holds certificates that nobody has trusted, and those that are marked Never Trust."""
    listing = subprocess.run([security, "find-certificate", "-a", "-p", _MACOS_KEYCHAIN], capture_output=True)
    certificates = [found[0] for found in CERTIFICATE.finditer(listing.stdout)]
    with ThreadPoolExecutor() as pool:
        verdicts = pool.map(partial(_is_trusted_for_tls, security), certificates)
        return b"\n".join(compress(certificates, verdicts))


def _is_trusted_for_tls(security: str, certificate: bytes) -> bool:
    with TemporaryDirectory(prefix="ssetape-") as folder:
        path = Path(folder, "root.pem")
        path.write_bytes(certificate)
        # -l allows it to be an authority's, and -L keeps the check off the network.
        command = [security, "verify-cert", "-p", "ssl", "-l", "-L", "-c", str(path)]
        return subprocess.run(command, capture_output=True).returncode == 0


def system_context() -> tuple[ssl.SSLContext, bytes]:
    """A client's context that verifies as the system does, and the roots that must be loaded into it for that."""
    if sys.platform in ("win32", "darwin"):
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT), b""
    # Here the store is a file, which truststore would read again for every connection.
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), system_roots()

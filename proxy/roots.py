"""The roots that an app trusts. Interception adds one to them, and takes none away.

Most clients take a variable's file in place of their usual roots. So a variable that was set gets the same roots
and ours, and one that was not gets all that a client might have trusted without it, and ours.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import certifi

from ssetape.system.roots import CERTIFICATE, system_roots

# Each of these replaces a client's roots. Beside it are those that the client falls back on.
_REPLACING = {
    "SSL_CERT_FILE": ("SSL_CERT_DIR",),
    "REQUESTS_CA_BUNDLE": ("CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    "CURL_CA_BUNDLE": ("SSL_CERT_FILE", "SSL_CERT_DIR"),
}
_NODE = "NODE_EXTRA_CA_CERTS"  # adds to Node's own roots
_AWS = "AWS_CA_BUNDLE"  # where it is unset, botocore reads REQUESTS_CA_BUNDLE
VARIABLES = (*_REPLACING, "SSL_CERT_DIR", _NODE, _AWS)
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")  # the only files of a folder that OpenSSL reads


def for_clients(environ: Mapping[str, str]) -> dict[str, bytes]:
    """For each variable that interception must set, the roots that its readers trust now."""
    roots = {_NODE: _read(environ.get(_NODE))}
    if environ.get(_AWS):
        roots[_AWS] = _read(environ[_AWS])
    for name, fallbacks in _REPLACING.items():
        if environ.get(name):
            roots[name] = _read(environ[name])
        else:
            roots[name] = _once_each([system_roots(), *_public_and_named(environ, fallbacks)])
    return roots


def for_upstream(environ: Mapping[str, str], system: bytes) -> bytes:
    """All that the app's clients trust, since the proxy checks upstream's certificate in their place."""
    return _once_each([system, *_public_and_named(environ, VARIABLES)])


def _public_and_named(environ: Mapping[str, str], names: Iterable[str]) -> list[bytes]:
    places = dict.fromkeys([certifi.where(), *map(environ.get, names)])
    return [_read(place) for place in places]


def _read(place: str | None) -> bytes:
    """A file of certificates, or folders of them. What cannot be read gave the app no roots either."""
    files = []
    for path in map(Path, filter(None, (place or "").split(os.pathsep))):
        if os.path.isdir(path):
            files += [each for each in path.glob("*.*") if _HASHED_NAME.fullmatch(each.name)]
        else:
            files.append(path)
    texts = []
    for file in files:
        with suppress(OSError):
            texts.append(file.read_bytes())
    return b"\n".join(texts)


def _once_each(bundles: list[bytes]) -> bytes:
    """The bundles mostly overlap, and every client pays for each certificate that it loads."""
    found = {b"".join(each[1].split()): each[0] for bundle in bundles for each in CERTIFICATE.finditer(bundle)}
    return b"\n".join(found.values()) + b"\n"

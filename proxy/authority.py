"""The certificate authority of interception, and the files through which clients trust it.

It never goes into the system's trust store. A process makes it and those files once, however many servers it starts.
"""

import atexit
import os
import shutil
import ssl
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import trustme

from ssetape.core.errors import TapeError
from ssetape.proxy import roots
from ssetape.system import paths, private
from ssetape.system.locks import locked

NAME = "ssetape"
_making = threading.Lock()  # a sweep starts its servers from several threads


class Authority:
    def __init__(self, ca: trustme.CA, certificate: Path) -> None:
        self.certificate = certificate
        self._ca = ca
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._variables: dict[tuple[str, ...], dict[str, str]] = {}

    @staticmethod
    def passing() -> "Authority":
        """This process's own, whose key exists only in memory."""
        with _making:
            return _passing()

    @classmethod
    def kept(cls) -> "Authority":
        """The user's own, made on first use."""
        folder = paths.config_folder(NAME)
        certificate, key, lock = folder / "ca.pem", folder / "ca-key.pem", folder / "ca.lock"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock.touch(0o600)
            with locked(lock):
                if certificate.exists() and key.exists():
                    ca = trustme.CA.from_pem(certificate.read_bytes(), key.read_bytes())
                else:
                    ca = _new_ca()
                    _write_private(key, ca.private_key_pem.bytes())
                    _write_private(certificate, ca.cert_pem.bytes())
        except OSError as error:
            raise TapeError(f"cannot keep a certificate authority in {folder}: {error.strerror}") from None
        except ValueError:
            raise TapeError(f"the certificate authority in {folder} is damaged; delete it to get a new one") from None
        return cls(ca, certificate)

    def context(self, host: str) -> ssl.SSLContext:
        """A server's context, with a certificate for this host."""
        if host not in self._contexts:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.set_alpn_protocols(["h2", "http/1.1"])
            # Every client has this curve. With X25519, OpenSSL 3.0 holds all streams up for over a millisecond.
            context.set_ecdh_curve("prime256v1")
            self._ca.issue_cert(host).configure_cert(context)
            self._contexts[host] = context
        return self._contexts[host]

    def trust_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The variables that add this authority to the roots that each client trusts in `environ`."""
        key = tuple(_state_of(environ.get(name, "")) for name in roots.VARIABLES)
        with _making:
            if key not in self._variables:
                trusted = roots.for_clients(environ)
                self._variables[key] = {name: str(self._bundle(each)) for name, each in trusted.items()}
            return self._variables[key]

    def _bundle(self, trusted: bytes) -> Path:
        content = trusted + b"\n" + self._ca.cert_pem.bytes()
        path = _scratch_folder() / f"roots-{sha256(content).hexdigest()[:12]}.pem"
        if not path.exists():
            path.write_bytes(content)
        return path


def _new_ca() -> trustme.CA:
    return trustme.CA(organization_name=NAME, organization_unit_name="local interception")


@cache
def _passing() -> Authority:
    ca, certificate = _new_ca(), _scratch_folder() / "ca.pem"
    certificate.write_bytes(ca.cert_pem.bytes())
    return Authority(ca, certificate)


@cache
def _scratch_folder() -> Path:
    folder, owner = tempfile.mkdtemp(prefix="ssetape-"), os.getpid()
    os.chmod(folder, 0o711)  # it holds no key, and a command may go on as another user, as a container's often does

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not a fork of it
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def _state_of(path: str) -> str:
    """Changes when the file does."""
    with suppress(OSError):
        status = os.stat(path)
        return f"{path} {status.st_ino} {status.st_mtime_ns}"
    return path


def _write_private(path: Path, data: bytes) -> None:
    path.unlink(missing_ok=True)
    private.create(path, data)

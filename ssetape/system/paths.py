"""Paths, which on Windows have drives and shares, and wildcards that no shell has expanded."""

import glob
import os
import sys
from collections.abc import Iterable
from pathlib import Path, PurePath


def shown(path: str | os.PathLike[str]) -> str:
    """From the working folder, unless it is on another drive."""
    try:
        return os.path.relpath(path)
    except ValueError:
        return os.fspath(path)


def config_folder(program: str) -> Path:
    import platformdirs

    return platformdirs.user_config_path(program, appauthor=False, roaming=True)


def sqlite_uri(absolute: PurePath) -> str:
    """SQLite allows no host in a URI, so the server of a share goes into the path."""
    uri = absolute.as_uri()
    if uri.startswith("file:///"):
        return uri
    return "file://" + uri.removeprefix("file:")


def expanded(words: Iterable[str]) -> list[str]:
    """The words that name files, as a POSIX shell would have passed them."""
    if sys.platform == "win32":
        return [name for word in words for name in _matches(os.path.expanduser(word))]
    else:
        return list(words)


def _matches(word: str) -> list[str]:
    # No name on Windows can hold `*` or `?`, but many hold brackets.
    return sorted(glob.glob(word.replace("[", "[[]"))) or [word]

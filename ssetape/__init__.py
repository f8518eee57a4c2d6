"""Record streamed API responses, see why they failed, and replay them broken on purpose."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ssetape.errors import TapeError

if TYPE_CHECKING:
    from ssetape.client import fetch
    from ssetape.recorder import Recorder
    from ssetape.replayer import Replayer
    from ssetape.tape import Tape

__all__ = ["Recorder", "Replayer", "Tape", "TapeError", "fetch"]
_MODULES = {"Recorder": "recorder", "Replayer": "replayer", "Tape": "tape", "fetch": "client"}


def __getattr__(name: str) -> Any:
    # The command line and every pytest run import this package, and most of them need no server.
    if name in _MODULES:
        return getattr(import_module(f"ssetape.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'ssetape' has no attribute {name!r}")

"""What the faults in a recording's `injected` did to the app's copy. It lists those that fired, then the pace."""

import re

_ONLY_DELAY = ("stall", "pings", "buffer")
_FAULT = re.compile(r"(?:^|, )([a-z]+)[^@,]*(?:@([\w-]+))?")


def actions(injected: str | None) -> list[str]:
    return [action for action, _ in _FAULT.findall(injected or "")]


def spoils(injected: str | None) -> bool:
    """Whether the app must ask again for its answer. One that stops at a limit is usable, unless a tool call is cut."""
    for action, point in _FAULT.findall(injected or ""):
        if action not in _ONLY_DELAY and (action != "limit" or point == "mid-tool"):
            return True
    return False

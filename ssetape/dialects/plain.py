"""A stream in no dialect that we know. Unless it ends in `[DONE]`, nothing in it says that it is whole."""

from ssetape.core.jsonish import load_object
from ssetape.dialects.base import DONE, Dialect, Kind
from ssetape.dialects.reports import calls_itself_error
from ssetape.framing.base import Event


class Plain(Dialect):
    name = "plain"

    @property
    def has_text(self) -> bool:
        """Whether we know where its events keep their text."""
        return False

    def read(self, event: Event) -> Kind:
        if kind := self.read_aside(event):
            return kind
        if event.data == DONE:
            self.ended_at = self.number
            return "control"
        self.ended_at = None  # a `[DONE]` that more follows was no terminator
        return "text"

    def read_aside(self, event: Event) -> Kind | None:
        """Read an event that is a ping or an error in any format."""
        if kind := self.aside(event):
            return kind
        if b'"error"' in event.data:
            payload = load_object(event.data)
            if calls_itself_error(payload):
                return self.fail(payload)
        return None

    def finish(self, clean: bool, cut_event: bool) -> bool:
        return self.ended_at is not None or (clean and not cut_event and bool(self.kinds))

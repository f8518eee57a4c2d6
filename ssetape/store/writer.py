"""The writer process: redacts, stores and audits what a relay sends it.

It is a process and not a thread, so that no audit and no slow disk ever holds up a relayed byte.

- It reports on every batch, so the relay knows how far behind it is. The relay alone decides what to drop.
- An exchange is reported as saved only after its transaction has committed, in a store that is at its path.
- While the store fails, as when it is locked or its disk is full, all waits in memory and is tried again.
- An exchange that raises is given up and reported. The others go on.
- It ends when its socket closes or the relay dies, after saving what it has.
"""

import gc
import os
import socket
import sqlite3
import sys
import time
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

import msgspec

from ssetape.core.errors import TapeError
from ssetape.store import rows
from ssetape.store.gather import Gatherer
from ssetape.store.keeper import Keeper
from ssetape.store.pending import Pending
from ssetape.store.updates import Batch, Orders, Report, Unpacker, Update, pack
from ssetape.system import helper

_TICK_S = 0.3  # how often a failing store is tried, and an idle one looked for
_LAST_TRY_S = 1.0
_READ_BYTES = 1 << 20


def _is_the_stores_fault(error: Exception) -> bool:
    """Locks, disks and damage pass or are mended. A value that SQLite refuses would be refused for ever."""
    return isinstance(error, sqlite3.OperationalError) or type(error) is sqlite3.DatabaseError


class Writer:
    def __init__(self, keeper: Keeper, orders: Orders) -> None:
        self._keeper, self._orders = keeper, orders
        self._pending: dict[int, Pending] = {}
        self._changed: dict[int, Pending] = {}  # those with something to write, in the order in which they began
        self._gatherer = Gatherer()
        self._report = Report()
        self._failure: str | None = None
        self._retry_at = 0.0
        self._log_is_folded = True

    def close(self) -> None:
        self._keeper.close()

    def serve(self, channel: socket.socket, parent: int) -> None:
        unpacker = Unpacker(Batch)
        buffer = memoryview(bytearray(_READ_BYTES))
        with suppress(ConnectionError):
            while (size := _receive(channel, buffer)) != 0:
                if size is None and helper.is_orphan(parent):
                    break
                report = self.handle(unpacker.feed(buffer[:size])) if size else self.idle()
                if report.batches or report.saved or report.notes:
                    channel.sendall(pack(report))
        last = self.finish()
        with suppress(ConnectionError):
            channel.sendall(pack(last))

    def handle(self, batches: list[Batch]) -> Report:
        for batch in batches:
            for update in self._gatherer.add(batch.updates, len(self._pending)):
                self._take(update)
        is_due = not all(batch.more_follows for batch in batches)
        if is_due and self._changed and time.monotonic() >= self._retry_at:
            self._save()
        return self._take_report(len(batches))

    def idle(self) -> Report:
        for update in self._gatherer.release():
            self._take(update)
        self._save()
        if not self._log_is_folded:
            self._keeper.fold_log()
            self._log_is_folded = True
        return self._take_report()

    def finish(self) -> Report:
        for update in self._gatherer.release():
            self._take(update)
        for pending in list(self._pending.values()):
            try:
                pending.stop()
            except Exception as error:
                self._give_up(pending.key, error)
        self._changed = dict(self._pending)
        deadline = time.monotonic() + _LAST_TRY_S
        self._save()
        while self._failure and time.monotonic() < deadline:
            time.sleep(0.05)
            self._save()
        self._report.store_is_gone = bool(self._failure) and self._keeper.is_displaced()
        return self._take_report()

    def _take_report(self, batches: int = 0) -> Report:
        report, self._report = self._report, Report()
        report.batches = batches
        if self._failure:
            report.failure = self._failure
            report.waiting_bytes = sum(pending.unsaved_bytes for pending in self._changed.values())
        return report

    def _take(self, update: Update) -> None:
        key = update.key
        try:
            if update.opening:
                socket = self._pending.get(update.opening.socket or 0)
                self._pending[key] = Pending(key, update.opening, self._orders, socket)
            # An unknown exchange was given up, or was begun by a writer that has died.
            if pending := self._pending.get(key):
                pending.take(update)
                self._changed[key] = pending
        except Exception as error:
            self._give_up(key, error)

    def _give_up(self, key: int, error: Exception) -> None:
        pending = self._pending.pop(key, None)
        self._changed.pop(key, None)
        self._report.given_up.append(key)
        # The error's own text could quote a secret.
        self._report.notes.append(f"a fault in ssetape ({type(error).__name__}) kept an exchange from being saved")
        if pending and pending.recording.id:
            with suppress(sqlite3.Error):
                rows.disown(self._keeper.connection, pending.recording.id)

    def _save(self) -> None:
        """Write all that has changed, and tell the user when the store begins or ceases to fail."""
        path = self._keeper.path
        try:
            if self._keeper.is_displaced():
                self._move()
            if self._changed:
                self._audit()
                self._write(list(self._changed.values()))
        except (sqlite3.Error, OSError, TapeError) as error:
            if not self._failure:
                self._report.notes.append(
                    f"cannot write to {path} ({error}); traffic goes on, and ssetape keeps trying"
                )
            self._failure = str(error)
            self._retry_at = time.monotonic() + _TICK_S
        else:
            if self._failure:
                self._report.notes.append(f"{path} can be written again")
            self._failure = None

    def _move(self) -> None:
        old = self._keeper
        self._keeper, shift = old.successor()
        if old.was_emptied:
            return self._begin_anew()
        note = f"{self._keeper.path}, or a file beside it, was deleted or moved; this run is kept there all the same"
        if shift:
            note += f", with ids that are {shift} higher"
        self._report.notes.append(note)
        for pending in self._pending.values():
            pending.renumber(shift)
        self._changed = dict(self._pending)

    def _begin_anew(self) -> None:
        self._report.notes.append(f"{self._keeper.path} was emptied, with all that it held; this run goes on there")
        self._report.store_was_emptied = True
        for key, pending in list(self._pending.items()):
            if not pending.forget_row():
                del self._pending[key]
                self._report.given_up.append(key)
        self._changed = dict(self._pending)

    def _audit(self) -> None:
        """Audits come before the transaction, so that other recorders do not wait for them."""
        for pending in list(self._changed.values()):
            try:
                pending.audit(self._keeper.connection)
            except Exception as error:
                if _is_the_stores_fault(error):
                    raise
                self._give_up(pending.key, error)

    def _write(self, group: list[Pending]) -> None:
        """Write them in one transaction, or else each in its own, to find the one at fault."""
        keeper = self._keeper
        try:
            with keeper.store.transaction():
                run = keeper.run_id()
                numbers = [pending.write(keeper.connection, run, keeper.name) for pending in group]
        except Exception as error:
            if _is_the_stores_fault(error):
                raise
            if len(group) == 1:
                return self._give_up(group[0].key, error)
            for pending in group:
                self._write([pending])
            return
        self._log_is_folded = False
        for pending, number in zip(group, numbers, strict=True):
            del self._changed[pending.key]
            if saved := pending.committed(number):
                del self._pending[pending.key]
                self._report.saved.append(saved)


def _receive(channel: socket.socket, buffer: memoryview) -> int | None:
    """How many bytes came: 0 at the end, and None if a tick passed with none."""
    channel.settimeout(_TICK_S)
    try:
        return channel.recv_into(buffer)
    except TimeoutError:
        return None
    finally:
        channel.settimeout(None)


def main() -> None:
    path, described, parent, inherited = sys.argv[1:]
    orders = msgspec.json.decode(described, type=Orders)
    with helper.channel(inherited) as channel, suppress(ConnectionError):
        if not os.path.exists(path):
            import_module("ssetape.store.schema")
        import_module("filelock")
        # The relay is still checking its options, and bad ones must leave no file behind.
        if not channel.recv(1):
            return
        try:
            keeper = Keeper(Path(path), orders)
        except TapeError as error:
            channel.sendall(pack(Report(failure=str(error))))
            return
        with closing(Writer(keeper, orders)) as writer:
            channel.sendall(pack(Report()))
            # What the writer allocates holds no cycles, and collections would only walk open exchanges.
            gc.freeze()
            gc.set_threshold(100_000)
            helper.give_way()
            writer.serve(channel, int(parent))

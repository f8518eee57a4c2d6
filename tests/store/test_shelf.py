import pytest

from ssetape.api import selection, sources
from ssetape.api.pairs import pair
from ssetape.audit.outline import outline, outline_of_some
from ssetape.core.errors import TapeError
from ssetape.store import Store, readback, segments
from ssetape.store.filters import Filter
from tests.samples import SAMPLES
from tests.support import CUT, OVERLOADED, WEATHER, sample


@pytest.fixture
def bodies_read(monkeypatch):
    """The ids of the recordings whose bodies are read, from a store with one run."""
    with Store(create=True) as store:
        store.add([sample(WEATHER), sample(CUT), sample(OVERLOADED), *SAMPLES.values()])
    read, read_parts = [], segments.read_parts

    def noting(connection, number):
        read.append(number)
        return read_parts(connection, number)

    monkeypatch.setattr(segments, "read_parts", noting)
    return read


def outlined(dialect=None):
    with sources.opened("run:1", dialect=dialect) as shelf:
        return outline_of_some(enumerate(shelf.judged(), 1))


def test_an_outline_from_stored_audits_is_that_from_the_bodies(bodies_read):
    found = outlined()
    assert bodies_read == []
    assert found == outline(sources.load("run:1"))


def test_a_stale_audit_is_not_believed(bodies_read):
    with Store() as store:
        store.connection.execute("UPDATE recordings SET audit_version = 1, outcome = 'complete' WHERE id = 2")
    assert outlined().attempts[1].outcome == "interrupted"
    assert bodies_read == [2]


@pytest.mark.parametrize("long_bytes", [1 << 20, 100])
def test_nor_is_one_in_another_dialect(bodies_read, monkeypatch, long_bytes):
    monkeypatch.setattr(readback, "LONG_BYTES", long_bytes)
    assert outlined("plain") == outline(sources.load("run:1", dialect="plain")) != outlined()


def test_a_run_is_counted_and_searched_without_its_bodies(bodies_read):
    with pytest.raises(TapeError, match="name one by its id"):
        pair("run:1", None, None, None)
    with sources.opened("run:1") as shelf:
        assert sources.most_telling(shelf) == 2
    assert bodies_read == []


def test_an_export_reads_only_what_it_writes(bodies_read):
    assert [each.id for each in selection.to_write(["run:1"], None, Filter(broken=True), False, at=2)] == [3]
    assert bodies_read == [3]

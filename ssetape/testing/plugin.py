"""The `tape` marker and fixture. Every pytest run loads this module, so it imports nothing until they are used."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pathlib import Path

    from ssetape.testing.handover import Handover
    from ssetape.testing.kept_ports import KeptPorts
    from ssetape.testing.marker import Marker
    from ssetape.testing.tape import Tape

_TAPE: pytest.StashKey[Tape] = pytest.StashKey()
_PASSED = pytest.StashKey[bool]()
_PORTS: pytest.StashKey[KeptPorts] = pytest.StashKey()
_SWEEP: pytest.StashKey[Handover] = pytest.StashKey()  # the one that is under way
_HANDS_OVER = pytest.StashKey[bool]()
_REACHED = "ssetape_reached"  # an attribute of a report, which is how it gets from an xdist worker to the terminal


class _OwnModules:
    """Finds ssetape's modules before pytest does, which would compile each one again to rewrite its asserts."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("ssetape.") else None


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    finder = _OwnModules()
    sys.meta_path.insert(0, finder)
    early_config.add_cleanup(partial(_remove_finder, finder))


def _remove_finder(finder: _OwnModules) -> None:
    sys.meta_path[:] = [each for each in sys.meta_path if each is not finder]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tape-record", action="store_true", help="record the fixtures that tape markers lack")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "tape(path, match=, fault=, split=, sweep=, ...): serve a recording to this test, with ssetape"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("tape")
    if marker and marker.kwargs.get("sweep"):
        metafunc.fixturenames[:] = _tape_first(metafunc.fixturenames)
        cases = _read(marker, metafunc.definition).cases()
        names = [case.name if case else "unbroken" for case in cases]
        metafunc.parametrize("tape", cases, ids=names, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Only now are a test's markers all there: a parameter's, a TestCase's, and those that other hooks added."""
    if isinstance(item, pytest.Function) and item.get_closest_marker("tape"):
        item.fixturenames = _tape_first(item.fixturenames)
    elif ports := item.config.stash.get(_PORTS, None):
        ports.hold()  # the test that was to take the port may have been skipped


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    """Where the next tape follows with no other fixture's code between, its port needs no stand-in."""
    if _TAPE in item.stash and nextitem and nextitem.parent is item.parent:
        item.stash[_HANDS_OVER] = nextitem.get_closest_marker("tape") is not None
    if not (nextitem and _function_of(nextitem) == _function_of(item)):
        _end_sweep(item.config)


def _function_of(item: pytest.Item) -> object:
    return item.parent, getattr(item, "originalname", None)


def _sweep(mark: pytest.Mark, item: pytest.Item) -> Handover:
    from ssetape.testing.handover import Handover

    if _SWEEP not in item.config.stash:
        item.config.stash[_SWEEP] = Handover(_read(mark, item), _ports(item.config))
    return item.config.stash[_SWEEP]


def _end_sweep(config: pytest.Config) -> None:
    if _SWEEP in config.stash:
        config.stash[_SWEEP].close()
        del config.stash[_SWEEP]


def pytest_sessionfinish(session: pytest.Session) -> None:
    _end_sweep(session.config)


def _tape_first(fixtures: list[str]) -> list[str]:
    """So that a fixture which builds a client finds the variables set."""
    return ["tape", *(name for name in fixtures if name != "tape")]


def _read(marker: pytest.Mark, test: pytest.Item) -> Marker:
    from ssetape.testing.marker import Marker

    return Marker(test.path.parent, marker.args, marker.kwargs)


@pytest.fixture
def tape(request: pytest.FixtureRequest) -> Iterator[Tape]:
    """A replayer of the recording in the test's `tape` marker, with the SDKs' variables pointing at it."""
    from ssetape.core.errors import TapeError

    with ExitStack() as stack:
        stack.callback(_leave_port, request)
        monkeypatch = stack.enter_context(pytest.MonkeyPatch.context())
        try:
            served = _serve(request, stack)
        except TapeError as error:
            raise pytest.fail.Exception(f"ssetape: {error}", pytrace=False) from None
        request.node.stash[_TAPE] = served
        served.surround(monkeypatch)
        yield served
    served.warn_of_conduct()
    if problem := served.problem(request.node.stash.get(_PASSED, False)):
        pytest.fail(f"ssetape: {problem}", pytrace=False)


def _serve(request: pytest.FixtureRequest, stack: ExitStack) -> Tape:
    from ssetape.core.errors import TapeError

    mark = request.node.get_closest_marker("tape")
    if mark is None:
        raise TapeError('the tape fixture needs a marker, as in @pytest.mark.tape("tapes/answer.jsonl")')
    if mark.kwargs.get("sweep") and not hasattr(request, "param"):
        raise TapeError("a sweep makes many tests of one function, so it cannot mark a parameter or a TestCase")
    case = getattr(request, "param", None)
    sweep = _sweep(mark, request.node) if case else None
    marker = sweep.marker if sweep else _read(mark, request.node)
    if request.config.getoption("--tape-record") and stack.enter_context(marker.turn_to_record(_run_folder(request))):
        served = marker.recorder()
    else:
        served = marker.tape(case)
    if sweep:
        sweep.start(served, request.node.nodeid)
        stack.callback(sweep.end, served)
    else:
        _ports(request.config).start(served, request.node.nodeid)
        stack.callback(served.stop)
    return served


def _ports(config: pytest.Config) -> KeptPorts:
    from ssetape.testing.kept_ports import KeptPorts

    if _PORTS not in config.stash:
        config.stash[_PORTS] = KeptPorts()
        config.add_cleanup(config.stash[_PORTS].close)
    return config.stash[_PORTS]


def _leave_port(request: pytest.FixtureRequest) -> None:
    if not request.node.stash.get(_HANDS_OVER, False):
        _ports(request.config).hold()


def _run_folder(request: pytest.FixtureRequest) -> Path:
    """A temporary folder that all the workers of this run share."""
    factory: pytest.TempPathFactory = request.getfixturevalue("tmp_path_factory")
    if hasattr(request.config, "workerinput"):
        return factory.getbasetemp().parent
    return factory.getbasetemp()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    served = item.stash.get(_TAPE, None)
    if served is None:
        return report
    if report.failed:
        _add_story(report, served)
    if report.when == "call":
        item.stash[_PASSED] = report.passed
    if report.when == "teardown":
        setattr(report, _REACHED, served.reached)
        del item.stash[_TAPE]
    return report


def _add_story(report: pytest.TestReport, served: Tape) -> None:
    from ssetape.core.words import printable

    story = printable(served.story())
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section("ssetape", story)
    else:
        report.sections.append(("ssetape", story))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    if reached := {host for report in reports for host in getattr(report, _REACHED, ())}:
        from ssetape.core.words import printable
        from ssetape.replay.proof import not_replayed

        terminalreporter.write_line(printable(f"ssetape: {not_replayed(reached)}"))

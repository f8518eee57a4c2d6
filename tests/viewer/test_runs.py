"""A run's page, and what `view` opens for a SOURCE."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ssetape import formats
from ssetape.core.errors import TapeError
from ssetape.core.recording import Run
from ssetape.store.filters import Filter
from ssetape.viewer import opening, outlines
from tests.audit.test_conduct import ASK, HALF, SAID, at, chat_call, refused, whole
from tests.core import test_tool_results as results
from tests.shells import words_of
from tests.streams import chat
from tests.support import CHAT, CUT, ROOT, WEATHER, call, events, sample, serving


def careless_agent():
    """It retries too soon, and then runs a tool call that was cut."""
    ran = whole(3, messages=[ASK, SAID, results.chat("refunded")], end_ms=1000.0)
    return [refused(0, 429, retry_after="5"), at(1, chat_call(HALF), end_ms=1000.0), ran]


def test_a_run_shows_its_calls_on_one_axis_with_retries_and_conduct(page, url, store, samples):
    store.add(careless_agent(), Run(tag="refunds"))
    page.goto(f"{url}/runs")
    expect(page.locator("tbody tr")).to_contain_text(["refunds", "run:1"])
    page.locator("tbody tr").first.hover()
    store.add([whole(60)])
    expect(page.locator("#waiting")).to_contain_text("1 new run")
    page.locator("tbody tr").first.click()
    expect(page.locator(".conduct .severity")).to_have_text(["ignored-retry-after", "ran-incomplete-tool"])
    expect(page.locator("#call-2")).to_contain_text("attempt 2, after 0.99 s")
    expect(page.locator("#call-2 .half")).to_contain_text("refund, cut short")
    expect(page.locator("#call-3")).to_contain_text("sends the result of refund")
    axis = page.locator("#call-1 .lane").bounding_box()
    bars = [bar.bounding_box() for bar in page.locator(".took").all()]
    assert [round(4 * (bar["x"] - axis["x"]) / axis["width"], 1) for bar in bars] == [0, 1, 3]

    page.get_by_role("button", name="request 3").click()
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{url}/recordings/7")
    page.get_by_role("link", name="run:2").click()
    page.locator(".facts").get_by_role("link", name="3", exact=True).click()
    expect(page.locator(".recordings tbody tr")).to_have_count(3)


def test_a_long_run_is_paged_and_a_retry_keeps_its_past(page, url, store, monkeypatch):
    monkeypatch.setattr(outlines, "RUN_PAGE", 1)
    store.add(careless_agent())
    page.goto(f"{url}/runs/last")
    expect(page.locator("main")).to_contain_text("1 to 1 of 3")
    page.get_by_role("link", name="Later").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("attempt 2")])
    expect(page.locator(".conduct .severity")).to_have_text(["ignored-retry-after"])


def test_a_run_is_live(page, url, live):
    send = live()
    send(events(chat(content="Hi")))
    page.goto(f"{url}/runs/last")
    expect(page.locator("#call-1")).to_contain_text("1 event so far")
    send(events(chat("stop"), b"[DONE]"))
    send(None)
    expect(page.locator("#call-1 .badge.complete")).to_be_visible()


@pytest.mark.parametrize(
    ("names", "filters", "address"),
    [
        ([], {}, ""),
        ([], {"broken": True, "outcomes": ("failed",), "host": ""}, "/?outcome=failed&broken=1&host="),
        (["req_0318"], {}, "/recordings/3"),
        (["run:last"], {}, "/runs/1"),
        (["run:1"], {"search": "a&b"}, "/?search=a%26b&run=1"),
        (["1", str(CUT)], {}, "/compare?a=1&b=2"),
        ([str(CUT)], {}, "/recordings/1"),
        ([str(CUT), str(CHAT), str(WEATHER)], {}, ""),
    ],
)
def test_view_opens_the_page_of_its_sources(samples, names, filters, address):
    with opening.opened(names, None, None, Filter(**filters)) as (_, opened_at):
        assert opened_at == address


@pytest.mark.parametrize(
    ("names", "filters", "said"),
    [
        (["99"], {}, "no recording"),
        (["run:9"], {}, "no run:9"),
        ([], {"since": "x"}, "age"),
        (["1"], {"tag": "a"}, "one"),
    ],
)
def test_view_refuses_what_it_cannot_show(samples, names, filters, said):
    with pytest.raises(TapeError, match=said), opening.opened(names, None, None, Filter(**filters)):
        pass


def test_viewing_another_store_leaves_it_as_it_is():
    old = Path(shutil.copy(ROOT / "tests/formats/version-1.db", "old.db"))
    before = old.read_bytes()
    with opening.opened(["old.db"], None, None, Filter()) as (shown, _), shown.open() as store:
        assert len(store.ids()) == 4
    assert old.read_bytes() == before


def test_a_file_is_viewed_without_a_store_and_its_commands_name_it(page):
    Path("two calls.jsonl").write_bytes(formats.for_git([sample(CHAT), sample(WEATHER)], keep_prompts=False))
    with serving("view", "two calls.jsonl") as viewer:
        page.goto(viewer.url)
        page.locator("#call-2 a").click()
        page.locator("#event-5").click()
        expect(page.locator("#command")).to_contain_text("end@event:5")
        command = words_of(page.locator("#command").inner_text())
    assert not Path("recordings").exists()
    with serving(*command[1:], "--speed", "max") as replayer:
        got = [call(replayer.url, path).chunks for path in ("/v1/chat/completions", "/v1/messages")]
    assert got == [sample(CHAT).chunks, sample(WEATHER).chunks[:5]]

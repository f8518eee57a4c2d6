"""A recording's page leads from a symptom to the byte, and on to a replay, a test or a comparison."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.audit import test_hops as hops
from tests.shells import words_of
from tests.streams import chat
from tests.support import call, events, sample, serving, stream
from tests.viewer.browser import save

HEALTHY = [events(chat(content=f"word {n} ")) for n in range(400)]


@pytest.mark.parametrize("width", [1280, 400])
def test_a_finding_leads_to_its_event_and_that_to_its_bytes(page, url, store, width):
    broken = b'data: {"choices": [oops\n\n'
    store.add([stream(*HEALTHY, broken[:9], broken[9:], *HEALTHY, times=list(range(802)))])
    page.set_viewport_size({"width": width, "height": 640})
    page.goto(f"{url}/recordings/1")
    page.locator("#findings").get_by_role("button", name="event 401").click()
    expect(page.locator("[aria-selected=true]")).to_contain_text("oops")
    expect(page.locator("[aria-selected=true]")).to_be_in_viewport(ratio=0.9)
    page.locator(".detail").get_by_role("button", name="bytes").click()
    marks = page.locator(".chunk mark")
    expect(marks).to_have_text(['data: {"c', 'hoices": [oops↵\n↵\n'])
    expect(marks.last).to_be_in_viewport(ratio=0.9)
    assert page.get_by_role("listbox").get_by_role("option").count() < 40
    page.get_by_role("listbox").press("End")
    expect(page.locator(".detail")).to_contain_text("word 399")
    expect(marks).to_contain_text(["word 399"])


@pytest.mark.parametrize(
    ("tail", "said"),
    [
        (b"<html><h1>502 Bad Gateway</h1></html>\n\n", "holds HTML"),
        (b'{"error": {"message": "quota"}}\n\n', "reported an error"),
        (b'data: {"choices": [{"delta"', "no closing blank line"),
    ],
)
def test_a_finding_between_events_leads_to_its_own_bytes(page, url, store, tail, said):
    store.add([stream(*HEALTHY, tail, times=list(range(401)))])
    page.goto(f"{url}/recordings/1")
    button = page.locator("#findings li", has_text=said).get_by_role("button")
    expect(button).to_have_text(f"byte {len(b''.join(HEALTHY)):,}, after event 400")
    button.click()
    expect(page.locator(".chunk mark")).to_contain_text(tail.decode().strip())
    expect(page.locator(".chunk mark")).to_be_in_viewport()
    expect(page.locator("[aria-selected=true]")).to_have_count(0)


def test_a_long_answer_shows_its_cut(page, url, store):
    store.add([stream(events(chat(content="The start. " + "line\n" * 5000 + "The cut")))])
    page.goto(f"{url}/recordings/1")
    text = page.locator(".passage.text pre")
    expect(text).to_contain_text("The cut")
    assert text.evaluate("box => box.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 2")
    page.get_by_role("button", name="earlier characters").click()
    expect(text).to_contain_text("The start.")


def test_the_scrubber_shows_the_past_and_its_command_and_marker_run(page, url, samples):
    page.goto(f"{url}/recordings/req_0316")
    expect(page.locator(".passage.tool")).to_contain_text("带伞")
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + box["width"] - 20, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 84 + (box["width"] - 98) * 280 / 717, box["y"] + 40, steps=5)
    page.mouse.up()
    expect(page.locator("#moment")).to_contain_text("had 4 events")
    expect(page.locator(".passage pre")).to_have_text(["好的，"])
    page.get_by_role("button", name="Zoom in").click()
    expect(page.locator("canvas")).not_to_have_attribute("data-view", "0 717")
    page.get_by_role("slider").press("ArrowRight")
    page.get_by_role("combobox").select_option("close")
    expect(page.locator("#command")).to_contain_text("close@event:5")

    page.get_by_role("button", name="Copy command").click()
    expect(page.get_by_role("button", name="Copied")).to_be_attached()
    with serving(*words_of(page.evaluate("navigator.clipboard.readText()"))[1:]) as replayer:
        got = call(replayer.url)
    assert (got.chunks, got.ending) == (sample().chunks[:5], "close")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download fixture").click()
    save(download.value)
    test = "def test_it(tape):\n    assert ssetape.fetch(tape.url + '/v1/messages').event_count == 5\n"
    Path("test_it.py").write_text(f"import pytest, ssetape\n{page.locator('#marker').inner_text()}\n{test}")
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True).returncode == 0


def test_two_recordings_side_by_side_lead_to_where_they_part(page, url, store):
    first, ping = events(chat(content="The tide is ")), b"event: ping\ndata: {}\n\n"
    store.add([stream(first, events(chat(content="high"), chat("stop"), b"[DONE]"))])
    store.add([stream(first, ping, events(chat(content="low")))])
    page.goto(f"{url}/recordings/1")
    page.locator("#timeline").get_by_role("link", name="Compare").click()
    page.get_by_label("Recording B").fill("#9")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("no recording #9")
    page.get_by_label("Recording B").fill("last")
    page.keyboard.press("Enter")
    expect(page.locator("#verdicts .badge")).to_contain_text(["complete", "interrupted"])
    expect(page.locator("#text mark")).to_have_text(["high", "low"])
    expect(page.locator("#event a")).to_have_text(["event 2", "event 3"])
    page.locator("#event a").last.click()
    expect(page.locator("[aria-selected=true]")).to_be_in_viewport()
    expect(page.locator(".detail")).to_contain_text('"low"')


def test_a_recording_leads_to_what_a_server_did_to_it(page, url, store):
    store.add(
        [hops.downstream(held_ms=6000, leave_out=[4]), hops.upstream(), hops.upstream(gap_ms=6000, start_ms=50_000)]
    )
    page.goto(url)
    expect(page.locator("#row-3 .badge.warning")).to_have_text("stall")
    page.locator("#open-2").click()
    page.get_by_role("link", name="what the server did").click()
    expect(page.locator("#hop h2")).to_have_text("A server got A, and passed it on as B")
    expect(page.locator("#hop del")).to_have_text(" at")
    expect(page.locator("#hop")).to_contain_text("6.00 s at the median")
    expect(page.locator("#hop tbody tr").nth(3)).to_contain_text("lost")

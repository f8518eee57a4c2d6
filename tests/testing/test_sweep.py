import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ssetape.replay.sweep import derive
from tests.shells import words_of
from tests.streams import chat
from tests.support import CHAT, WEATHER, body_of, cli, events, program, sample, stream

SMALL = events(chat(content="Tides "), chat(content="in 港"), chat("stop"), b"[DONE]")
# DECODE and RETRY are filled in by each test.
NODE = """
let text = "";
async function ask() {
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body: "{}" });
  await new Promise((resolve) => setTimeout(resolve, Number(response.headers.get("retry-after-ms"))));
  const decoder = new TextDecoder();
  let body = "";
  for await (const chunk of response.body) body += DECODE;
  let finished = false;
  for (const block of body.replace(/\\r\\n?/g, "\\n").split("\\n\\n").slice(0, -1)) {
    const data = block.split("\\n").filter((line) => line.startsWith("data:")).map((line) => line.slice(5)).join("");
    if (!data || data.trim() === "[DONE]") continue;
    const [choice] = JSON.parse(data).choices;
    text += choice.delta.content ?? "";
    finished ||= choice.finish_reason;
  }
  if (!finished) throw new Error("unfinished");
}
await ask().catch(RETRY);
console.log(text);
"""


def names(sweep, expect):
    return [case.name.removeprefix("--fault ") for case in sweep.cases if case.expect == expect]


def test_a_cut_is_a_case_exactly_when_its_audit_is_not_whole():
    sweep = derive(sample(CHAT))
    broken = names(sweep, "broken")
    assert {"end@event:6", "close@event:8", "error@event:8"} <= set(broken)
    assert not {"end@event:7", "close@event:9", "error@event:9", "hang@start"} & set(broken)
    assert sweep.skipped and sweep.sampled is None
    assert "end@event:14" in names(derive(sample()), "broken")
    assert "end@event:14" not in names(derive(sample(), lenient=True), "broken")
    assert "hang@start" in names(derive(sample(), deadline="2s"), "broken")
    assert "--restyle bom" in set(names(derive(sample(), pedantic=True), "whole")) - set(names(sweep, "whole"))
    assert len(names(derive(sample(), every_byte=True, endings=["end"]), "broken")) == len(body_of(sample()))


def test_a_long_recording_is_sampled():
    sweep = derive(stream(events(*[chat(content="a")] * 2000, chat("stop"), b"[DONE]")))
    assert len(sweep.cases) < 100 and sweep.sampled.endswith("of 2,002 event boundaries")


def node_client(decode, retry):
    Path("small.sse").write_bytes(SMALL)
    Path("app.mjs").write_text(NODE.replace("DECODE", decode).replace("RETRY", retry))
    return [program("node"), "app.mjs"]


def test_a_careful_node_client_passes():
    command = node_client("decoder.decode(chunk, { stream: true })", '() => ((text = ""), ask())')
    # It retries whatever went wrong, which earns a warning and fails nothing.
    warning, totals = cli("sweep", "small.sse", "--", *command).out.split("\n\n")
    assert warning.startswith("warning: repeated a request that got a 400") and totals.startswith("All ")


def test_the_bugs_of_a_node_client_are_found_grouped_and_repeatable():
    command = node_client("Buffer.from(chunk).toString()", "ask")
    result = cli("sweep", "small.sse", "--endings", "end", "--json", "--junit", "out.xml", "--", *command, status=1)
    report = json.loads(result.out)
    assert [group["cause"] for group in report["failures"]] == ["wrong-text", "duplicated-text"]
    for group in report["failures"]:
        assert cli(*words_of(group["repeat"])[1:]).out == group["stdout"] != report["expected"]
    assert len(ElementTree.parse("out.xml").findall("testcase/failure")) == report["failed"]


def test_half_answers_and_hangs_are_found():
    Path("small.sse").write_bytes(SMALL)
    script = """if True:
        import os, socket
        connection = socket.create_connection(("127.0.0.1", int(os.environ["SSETAPE_URL"].rpartition(":")[2])))
        connection.sendall(b"GET / HTTP/1.1\\r\\nHost: localhost\\r\\nConnection: close\\r\\n\\r\\n")
        while connection.recv(4096):
            pass
        print("same")
    """
    options = ["--endings", "end,hang", "--deadline", "1ms", "--timeout", "2s", "--lenient", "-j", 16]
    out = cli("sweep", "small.sse", *options, "--", sys.executable, "-ISc", script, status=1).out
    assert "half answer reported as success: " in out and "hang: " in out


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("raise SystemExit('no luck')", "exits with 1 on the unbroken recording: no luck"),
        ("print(1)", "never asked for the recording"),
        (
            "import os, ssetape; ssetape.fetch(os.environ['SSETAPE_URL'] + '/v1/messages'); print(os.getpid())",
            "differs",
        ),
    ],
)
def test_a_command_that_proves_nothing_is_an_error(code, says):
    assert says in cli("sweep", WEATHER, "--", sys.executable, "-c", code, status=2).err

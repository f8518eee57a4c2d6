import json

import pytest
from msgspec.structs import replace

from ssetape.audit.judge import audit
from tests.samples import DOCUMENTS, TEXT, THOUGHT

ODD = 'a\\"😀\n正'


@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize("label", [label for label in DOCUMENTS if label != "mcp json"])
def test_a_cut_reply_shows_the_text_that_came(label, ensure_ascii):
    text = DOCUMENTS[label].chunks[0].decode().replace("High", json.dumps(ODD)[1:-1] + "High")
    body = json.dumps(json.loads(text), ensure_ascii=ensure_ascii).encode()
    seen = [""]
    for size in range(1, len(body)):
        result = audit(replace(DOCUMENTS[label], chunks=[body[:size]]))
        assert result.outcome == "interrupted" and not result.tool_calls and not result.stop_reason
        assert [each.byte for each in result.findings] == [size - 1]
        if result.text and THOUGHT.startswith(result.text):
            continue  # Gemini says that a part is a thought only after its text
        seen.append(result.text or "")
        assert (ODD + TEXT).startswith(seen[-1]) and len(seen[-1]) >= len(seen[-2]), body[:size]
    assert seen[-1] == ODD + TEXT and ODD in seen

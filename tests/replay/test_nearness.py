"""The index finds just what comparing each request would."""

from random import Random

from ssetape.core import compare
from ssetape.core.compare import Traits, shared_length
from ssetape.core.recording import Request, ToolResult
from ssetape.replay.nearness import Nearness, bits_of, members


def any_traits(random):
    def some(names):
        return random.sample(names, random.randint(0, len(names)))

    fields = {name: random.choice("ab") for name in some(["model", "tools"])}
    messages = random.choices("uvwxyz", k=random.randint(0, 5))
    if messages:
        fields[random.choice(["messages", "input"])] = "".join(messages)
    query = "&".join(f"{name}={random.choice('ab')}" for name in some(["alt", "model"]))
    results = [ToolResult(id=name) for name in some(["c1", "c2"])] if random.random() < 0.3 else []
    parts = {"digest": random.choice("ab"), "fields": fields, "messages": messages, "tool_results": results}
    return Traits(Request(path=f"/?{query}", **parts))


def test_the_nearest_are_those_with_the_least_distance():
    random = Random(0)
    traits = [any_traits(random) for _ in range(300)]
    nearness = Nearness(range(len(traits)), traits.__getitem__)
    for _ in range(1000):
        asked, among = any_traits(random), sorted(random.sample(range(300), random.choice([1, 3, 10, 200])))
        distances = {index: asked.distance(traits[index]) for index in among}
        least, equals = nearness.nearest(asked, bits_of(among))
        assert least == min(distances.values())
        assert list(members(equals)) == [index for index in among if distances[index] == least]


def test_a_difference_in_a_long_text_is_quoted_as_in_a_short_one(monkeypatch):
    words = "the tide turns at noon " * 2000
    pairs = [(f"{words}north {words}", f"{words}south {words}"), (words, f"{words}more"), (f"so {words}", words)]
    pairs.append((words, words + words))
    quoted = [compare._quotes(*pair) for pair in pairs]
    monkeypatch.setattr(compare, "_MARGIN", 10**6)
    assert quoted == [compare._quotes(*pair) for pair in pairs]
    assert [shared_length(words[:size] + "x", words) for size in (0, 4095, 4096, 9000)] == [0, 4095, 4096, 9000]

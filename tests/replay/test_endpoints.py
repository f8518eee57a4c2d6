from itertools import product

from ssetape.core.recording import Request
from ssetape.core.redact import redact_url
from ssetape.replay import endpoints
from ssetape.replay.endpoints import Endpoint, Endpoints

STARTS = ["", "/v1", "/v1beta", "/openai", "/openai/v1", "/gate/acme/v1", "/gate/sk-" + "aB3dE6gH9" * 5]
RESOURCES = ["/chat/completions", "/completions", "/messages", "/threads/t%201/runs", "/threads/t2/runs", "/", ""]


def test_the_index_hides_no_endpoint_that_is_alike(monkeypatch):
    paths = [start + resource for start, resource in product(STARTS, RESOURCES)]
    recorded = [Request(method="POST", path=redact_url(path)) for path in paths]
    recorded += [Request(method="POST", path="/other", url=f"https://a.test{path}") for path in paths]
    asked = [Endpoint.of(Request(method="POST", path=path)) for path in paths]

    def found(few):
        monkeypatch.setattr(endpoints, "_FEW", few)
        some = [Endpoints(enumerate(recorded[start::5])) for start in range(5)]
        return [(each.find(endpoint), each.find_all(endpoint)) for each in some for endpoint in asked]

    assert found(0) == found(1000)

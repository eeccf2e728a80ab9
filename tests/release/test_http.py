"""The released HTTP routes answer as they did, and the released metrics remain."""

import json
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.release.harness import MAY_INSTALL, InstalledServer, losses
from tests.release.sample import fill
from tests.support.api import refused
from tests.system.auth.harness import Issuer, eventually, fetch

pytestmark = MAY_INSTALL

OWN = "/api/me/conversations"
HEADERS = (
    "Cache-Control",
    "Content-Disposition",
    "Content-Type",
    "WWW-Authenticate",
    "X-Content-Type-Options",
)


def answer(server, method, path, credential):
    response = fetch(server, path, credential, method)
    headers = {name: response.headers[name] for name in HEADERS if name in response.headers}
    found = {"status": response.status, "headers": headers}
    if headers.get("Content-Type", "").startswith("application/json") and method != "HEAD":
        found["body"] = json.loads(response.text)
        found["body"].pop("message", None)  # An error's wording may change; its reason may not.
    elif response.status == 200:
        found["body"] = response.text
    return found


def route_answers(server, token, key):
    requests = {
        "health": ("GET", "/healthz", None),
        "health by HEAD": ("HEAD", "/healthz", None),
        "readiness": ("GET", "/readyz", None),
        "download": ("GET", OWN, token),
        "download without a credential": ("GET", OWN, None),
        "download with a bad token": ("GET", OWN, "junk"),
        "download with a key": ("GET", OWN, key),
        "erasure without a credential": ("DELETE", OWN, None),
        "erasure with a key": ("DELETE", OWN, key),
        "erasure": ("DELETE", OWN, token),
        "second erasure": ("DELETE", OWN, token),
        "download of nothing": ("GET", OWN, token),
    }
    return {name: answer(server, *request) for name, request in requests.items()}


def metric_series(server):
    """Return each series as its type, name and labels. A histogram's buckets may change."""
    return {
        (family.type, sample.name, *sorted((sample.labels | {"le": ""}).items()))
        for family in text_string_to_metric_families(fetch(server, "/metrics").text)
        for sample in family.samples
    }


@pytest.fixture(scope="module")
def observed(released, present, keys, tmp_path_factory):
    """What the released server and then the present one answer, each on a copy of one store."""
    original, issuer = tmp_path_factory.mktemp("original"), Issuer()
    flags = ["--keys-file", keys.file, "--http-listen", "127.0.0.1:0", "--jwt-tenant-claim", "org"]
    for name, value in issuer.settings(original).items():
        flags += [f"--{name.replace('_', '-')}", value]
    with InstalledServer(released, "--db", original / "store.db", *flags) as server:
        with keys.connect(server, "acme") as api:
            fill(api, "acme")
        assert server.stop() == 0

    def observe(install):
        copy = shutil.copytree(original, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
        with InstalledServer(install, "--db", copy / "store.db", *flags) as server:
            eventually(lambda: fetch(server, "/readyz").status == 200)
            # A failed call has no series until the first one.
            with keys.connect(server, "acme") as api, refused("INVALID_FIELD"):
                api.GetConversation(conversation_id="")
            series = metric_series(server)
            routes = route_answers(server, issuer.token("ada"), keys.by_tenant["acme"])
            return {"series": series, "routes": routes}

    return observe(released), observe(present)


def test_each_route_answers_as_it_did(observed):
    old, new = (each["routes"] for each in observed)
    assert len(old["download"]["body"]["conversations"]) == old["erasure"]["body"]["deleted"] == 6
    assert losses(old, new) == []


def test_each_metric_keeps_its_name_type_and_labels(observed):
    old, new = (each["series"] for each in observed)
    assert "memorystore_calls_total" in {name for _, name, *_ in old}
    assert old - new == set()

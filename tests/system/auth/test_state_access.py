"""An agent trusts its state, so an end user reaches it only with --jwt-state."""

import json

from memorystore_server import running
from tests.support.api import put, user
from tests.system.auth.harness import bearer, failing, fetch


def test_by_default_a_token_neither_reads_nor_writes_state(issuer, keys_file, key, tmp_path):
    settings = {"keys_file": keys_file, "jwt_tenant_claim": "org", **issuer.settings(tmp_path)}
    with running(http_listen="127.0.0.1:0", **settings) as server:
        trusted = bearer(server, key).chat(user("hi"), state_changes=[put("limit")], owner="ann")
        ann = bearer(server, issuer.token("ann"))
        chat = ann.chat(id=trusted.id)
        for call in (
            lambda: chat.change(put("limit", b"more")),
            lambda: chat.append(user("hi"), state_changes=[put("limit", b"more")]),
            lambda: chat.replace(user("hi"), state_changes=[put("limit", b"more")]),
            lambda: chat.send("GetState", keys=["limit"]),
            lambda: chat.fork(with_state=True),
            chat.entries,
        ):
            with failing("PERMISSION_DENIED") as caught:
                call()
            assert "--jwt-state" in caught.value.details()
        assert "limit" not in str(list(ann.ExportOwner()))
        assert "limit" not in str(fetch(server, "/api/me/conversations", issuer.token("ann")))
        assert not [name for name in ann.GetServerInfo().allowed_methods if "State" in name]
        assert trusted.state() == {"limit": b"value"}


def test_with_the_flag_a_download_has_each_conversations_state(server, issuer, key):
    service, keys = bearer(server, key), [f"{number:04}" for number in range(1500)]
    service.chat(user("hi"), id="both", state_changes=map(put, keys), owner="ann")
    service.chat(user("hi"), id="plain", owner="ann")
    service.chat(id="state").change(put("a"), owner="ann")
    body = fetch(server, "/api/me/conversations", issuer.token("ann")).text
    found = [
        (len(each["messages"]), [entry["key"] for entry in each.get("state", ())])
        for each in json.loads(body)["conversations"]
    ]
    assert found == [(1, keys), (1, []), (0, ["a"])]

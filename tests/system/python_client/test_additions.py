"""What the client does around a call: the feature check, notes, a window's size and cut text."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest

from memorystore import (
    Media,
    Role,
    WindowOptions,
    assistant,
    developer,
    errors,
    native,
    system,
    text_of,
    tool_result,
    user,
)
from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.window_pb2 import Note

CUT, MENDED = "cut \ud83d", "cut \ufffd"
TWO_PROMPTS = [system("Never quote prices."), system("Today is Monday."), user("Hi")]


@pytest.fixture
def relay(server):
    """Passes calls on to the server and lists them. `answers` holds canned ones, each used once."""
    seen = SimpleNamespace(calls=[], time_left=[], answers={})

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            name = details.method.rpartition("/")[2]

            def handle(request, context):
                seen.calls.append(name)
                seen.time_left.append(context.time_remaining())
                answer = seen.answers.pop(name, None)
                if isinstance(answer, grpc.StatusCode):
                    context.abort(answer, "canned")
                if answer is not None:
                    return answer.SerializeToString()
                return channel.unary_unary(details.method)(request)

            return grpc.unary_unary_rpc_method_handler(handle)

    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor(2) as threads:
        listener = grpc.server(threads, [Handler()])
        seen.address = f"127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}"
        listener.start()
        yield seen
        listener.stop(None).wait()


def warnings_in(caplog):
    ours = [record for record in caplog.records if record.name == "memorystore"]
    return [record.getMessage() for record in ours if record.levelno == logging.WARNING]


def test_the_server_names_its_features(client):
    info = client.get_server_info()
    assert {"keep_system_messages", "window_provider"} <= set(info.features)
    assert "AppendMessages" in info.allowed_methods


@pytest.mark.parametrize("write", ["append_messages", "replace_messages"])
def test_system_messages_are_kept_on_request(client, chat, caplog, write):
    getattr(client, write)(chat, TWO_PROMPTS, keep_system_messages=True)
    window = client.get_window(chat).window
    assert text_of(window.system_message) == "Never quote prices."
    assert [(m.role, text_of(m)) for m in window.messages] == [
        (Role.ROLE_DEVELOPER, "Today is Monday."),
        (Role.ROLE_USER, "Hi"),
    ]
    assert warnings_in(caplog) == []


def test_a_window_is_repaired_for_the_provider_that_is_named(client, chat):
    call = {"id": "abcdefghi", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    asks = native("openai.chat", {"role": "assistant", "tool_calls": [call]})
    client.append_messages(chat, [user("Go."), asks, tool_result("abcdefghi", "ok"), user("And?")])

    def last_roles(**options):
        window = client.get_window(chat, format="openai.chat", **options).window
        return [message["role"] for message in json.loads(window.rendered_json)["messages"][-2:]]

    assert last_roles() == ["tool", "user"]
    assert last_roles(provider="mistral") == ["assistant", "user"]


def test_features_are_asked_for_once_and_only_when_needed(connect, relay, chat):
    client = connect(relay.address)
    copy = client.with_timeout(20)
    client.append_messages(chat, [user("Hi")], window_options=WindowOptions(format="openai.chat"))
    client.append_messages(chat, [user("Hi")], keep_system_messages=True)
    copy.get_window(chat, format="openai.chat", provider="mistral")
    assert relay.calls == ["AppendMessages", "GetServerInfo", "AppendMessages", "GetWindow"]


def test_a_missing_feature_is_named_and_asked_for_again(connect, relay, store, chat):
    relay.answers["GetServerInfo"] = api.GetServerInfoResponse(features=["keep_system_messages"])
    client = connect(relay.address)
    options = WindowOptions(format="openai.chat", provider="mistral")
    with pytest.raises(errors.UnimplementedError, match="support window_provider; upgrade"):
        client.append_messages(chat, TWO_PROMPTS, keep_system_messages=True, window_options=options)
    assert not store.get_conversation(chat).etag
    client.append_messages(chat, TWO_PROMPTS, keep_system_messages=True, window_options=options)
    assert relay.calls == ["GetServerInfo", "GetServerInfo", "AppendMessages"]


def test_the_check_is_retried_within_the_calls_own_timeout(connect, relay, chat):
    relay.answers["GetServerInfo"] = grpc.StatusCode.UNAVAILABLE
    connect(relay.address, timeout=20).append_messages(chat, TWO_PROMPTS, keep_system_messages=True)
    assert relay.calls == ["GetServerInfo", "GetServerInfo", "AppendMessages"]
    assert max(relay.time_left) < 21


def test_a_refused_check_is_not_taken_for_an_old_server(connect, relay, chat):
    relay.answers["GetServerInfo"] = grpc.StatusCode.UNAUTHENTICATED
    with pytest.raises(errors.UnauthenticatedError):
        connect(relay.address).append_messages(chat, TWO_PROMPTS, keep_system_messages=True)
    assert relay.calls == ["GetServerInfo"]


@pytest.mark.parametrize("write", ["append_messages", "replace_messages"])
def test_a_lost_system_message_is_a_warning(client, chat, caplog, write):
    [note] = getattr(client, write)(chat, TWO_PROMPTS).notes
    assert warnings_in(caplog) == [f"NOTE_CODE_SYSTEM_MESSAGE_REPLACED: {note.text}"]


def test_an_edit_that_cannot_be_read_is_a_warning(client, chat, caplog):
    client.append_messages(chat, [user("Hi")])
    vercel = {"role": "user", "parts": [{"type": "text", "text": "Hello"}]}
    client.update_message(chat, 1, native("openai.chat", vercel))
    [warning] = warnings_in(caplog)
    assert warning.startswith("NOTE_CODE_NATIVE_NOT_READ: ")


def test_a_retried_write_warns_once(connect, proxy, chat, caplog):
    proxy.cut_at(chat)
    connect(proxy.address).append_messages(chat, TWO_PROMPTS)
    assert (proxy.cuts, len(warnings_in(caplog))) == (1, 1)


def test_a_note_of_a_newer_server_is_a_warning_too(connect, relay, chat, caplog):
    relay.answers["AppendMessages"] = api.AppendMessagesResponse(notes=[Note(code=99, text="New.")])
    connect(relay.address).append_messages(chat, [user("Hi")])
    assert warnings_in(caplog) == ["99: New."]


def test_a_window_is_as_large_as_the_client_can_receive(client, chat):
    photo = Media(mime_type="image/png", data=bytes(4 << 20))
    options = WindowOptions(format="anthropic")
    messages = [user("Code 4711", photo), assistant("Noted."), user("Which code?")]
    appended = client.append_messages(chat, messages, window_options=options).window
    assert options == WindowOptions(format="anthropic")
    for window in appended, client.get_window(chat, format="anthropic").window:
        assert len(window.messages) == 3
        assert window.messages[0].parts[1].media == photo
    small = WindowOptions(max_bytes=10_000)
    assert client.get_window(chat, max_bytes=10_000).ByteSize() < 20_000
    assert client.append_messages(chat, [user("Hm?")], window_options=small).ByteSize() < 20_000
    assert not client.append_messages(chat, [user("Hm?")]).HasField("window")


@pytest.mark.parametrize(
    ("given", "held"),
    [
        (CUT, MENDED),
        ("\ude00 is the rest", "\ufffd is the rest"),
        ("\ud83d\ud83dx\ude00\ude00", "\ufffd\ufffdx\ufffd\ufffd"),
        ("\ud83d" + "\ude00", "😀"),
        ("\ufeffé 😀 \\ud83d", "\ufeffé 😀 \\ud83d"),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("helper", [system, developer, user, assistant])
def test_half_of_a_surrogate_pair_is_replaced(helper, given, held):
    message = helper(given, id=given, name=given, metadata={given: given})
    assert [text_of(message), message.id, message.name] == [held] * 3
    assert message.metadata == {held: held}


def test_results_and_native_messages_take_cut_text(store, chat):
    result = tool_result(CUT, CUT, tool_name=CUT).parts[0].tool_result
    assert [result.call_id, result.name, text_of(result)] == [MENDED] * 3
    item = {"role": "user", "content": CUT}
    forms = item, json.dumps(item), json.dumps(item, ensure_ascii=False)
    store.append_messages(chat, [native("openai.chat", form, name=CUT) for form in forms])
    assert [(text_of(m), m.name) for m in store.list_messages(chat)] == [(MENDED, MENDED)] * 3


def test_titles_labels_summaries_and_queries_take_cut_text(client, chat):
    etag = client.append_messages(chat, [user(CUT), assistant("Yes.")]).conversation.etag
    client.save_summary(chat, CUT, through_sequence=2, base_etag=etag)
    assert client.get_window(chat).window.summary.text == MENDED
    conversation = client.update_conversation(chat, title=CUT, set_metadata={CUT: CUT})
    assert (conversation.title, conversation.metadata) == (MENDED, {MENDED: MENDED})
    assert not client.update_conversation(chat, remove_metadata=[CUT]).metadata
    [hit] = client.search_messages(CUT, conversation_id=chat)
    assert text_of(hit.message) == MENDED


def test_a_cut_id_or_owner_is_refused_since_mending_could_merge_two(store, chat):
    with pytest.raises(ValueError, match="surrogate"):
        store.append_messages(CUT, [user("Hi")])
    with pytest.raises(ValueError, match="surrogate"):
        store.append_messages(chat, [user("Hi")], owner=CUT)

"""AppendMessages, and what comes back."""

from google.protobuf.timestamp_pb2 import Timestamp

from memorystore.v1.message_pb2 import ChatMessage, Part
from tests.support.api import (
    assistant,
    call,
    developer,
    refused,
    sequences,
    system,
    texts,
    thought,
    tool,
    turns,
    unique,
    user,
)

# Field 1000, of 3 bytes.
UNKNOWN_FIELD = b"\xc2\x3e\x03new"


def as_sent(message):
    sent = ChatMessage.FromString(message.SerializeToString())
    sent.ClearField("sequence")
    sent.ClearField("create_time")
    return sent


def test_the_log_is_numbered_from_one_whatever_the_caller_says(chat):
    assert chat.append(user("a", sequence=9), assistant("b")).sequences == [1, 2]
    response = chat.append(developer("c", id="twice"), user("d", id="twice"))
    assert response.sequences == [3, 4]
    state = response.conversation
    assert (state.message_count, state.first_sequence, state.last_sequence) == (4, 1, 4)
    assert state == chat.get()
    assert sequences(chat.log()) == [1, 2, 3, 4]
    assert texts(chat.log()) == ["a", "b", "c", "d"]


def test_the_last_system_message_fills_the_slot_and_is_not_counted(chat):
    response = chat.append(system("old"), user("U"), system("new"), settings={"capacity": 2})
    assert response.sequences == [1]
    assert (response.conversation.message_count, response.conversation.is_full) == (1, False)
    assert texts([chat.page().system_message]) == ["new"]
    assert chat.append(system("newer")).sequences == []
    page = chat.page()
    assert (texts([page.system_message]), page.system_message.sequence) == (["newer"], 0)
    assert texts(page.messages) == ["U"]


def test_a_system_message_alone_creates_the_conversation(chat):
    state = chat.append(system("S")).conversation
    assert state.etag
    assert (state.message_count, state.first_sequence, state.last_sequence) == (0, 0, 0)


def test_order_is_that_of_sequences_not_of_times(api, chat):
    chat.append(*turns(25))
    before = chat.log()
    assert {message.create_time.seconds for message in before} == {api.clock.now}
    api.clock.advance(86_400)
    chat.append(user("later"), user("backdated", create_time=Timestamp(seconds=5, nanos=7)))
    *old, later, backdated = chat.log()
    assert old == before
    assert texts(old) == texts(turns(25))
    assert later.create_time.seconds == api.clock.now
    assert backdated.create_time == Timestamp(seconds=5, nanos=7)


def test_all_that_is_accepted_comes_back_the_same_after_a_restart(api, chat):
    image = Part(media={"mime_type": "image/png", "name": "a.png", "data": bytes(range(256))})
    sent = [
        user("before", image, "after", name="ada", id="m1", metadata={"k": "v", "": ""}),
        assistant(call("c1", '{"z":9007199254740993, "a":1}'), call("c2", '{"port":')),
        tool(Part(tool_result={"call_id": "c1", "is_error": True, "parts": [image, {"text": ""}]})),
        assistant(thought(signature="s" * 4096, provider="anthropic"), token_count=0),
        assistant(),
        assistant(""),
        user(Part(media={"uri": "https://example.com/a"}), Part(media={"file_id": "f"})),
        user("nul\0 \U0001f600 e\u0301 \r\n", id="\0", metadata={"a\0": "\0b", "$x.y": "'"}),
        user("x", native={"format": "langchain", "json": '{ "b" : "\\ud83d", "a": 1.10 }'}),
    ]
    chat.append(*sent)
    before = chat.page()
    assert [as_sent(message) for message in before.messages] == sent
    api.restart()
    assert chat.page() == before


def test_fields_of_a_later_release_are_kept(chat):
    message = user("a", Part.FromString(UNKNOWN_FIELD))
    message.MergeFromString(UNKNOWN_FIELD)
    instruction = system("s")
    instruction.MergeFromString(UNKNOWN_FIELD)
    chat.append(instruction, message)
    for read in chat.page(), chat.window(), chat.fork().page():
        assert as_sent(read.messages[0]).SerializeToString() == message.SerializeToString()
        assert UNKNOWN_FIELD in read.system_message.SerializeToString()


def test_an_unknown_id_reads_as_empty_with_the_default_settings(chat):
    state = chat.get()
    assert [field.name for field, _ in state.ListFields()] == ["id", "settings"]
    assert (state.id, state.settings.capacity, state.settings.trim_count) == (chat.id, 20, 1)
    assert [field.name for field, _ in chat.page().ListFields()] == ["conversation"]
    assert not chat.window().ListFields()


def test_writes_that_store_nothing_create_nothing(api, chat):
    owner = unique()
    assert not chat.append(owner=owner, request_id="a").conversation.etag
    assert not chat.replace(owner=owner).conversation.etag
    for target in {"oldest": 1}, {"newest": 1}, {"log": True}, {"summary": True}:
        assert chat.remove(**target).removed_count == 0
    assert chat.remove(1).removed_count == chat.delete().removed_count == 0
    assert not chat.get().etag
    assert api.listed(owner=owner) == []


def test_must_exist(chat):
    with refused("CONVERSATION_NOT_FOUND"):
        chat.append(user("a"), must_exist=True)
    assert not chat.get().etag
    chat.update()
    assert chat.append(user("a"), must_exist=True).sequences == [1]


def test_settings_count_only_in_the_append_that_creates(chat):
    chat.append(user("a"), settings={"capacity": 5})
    assert chat.append(user("b"), settings={"capacity": 9}).conversation.settings.capacity == 5


def test_an_append_returns_the_window_after_it_if_asked(chat):
    assert not chat.append(*turns(2)).HasField("window")
    response = chat.append(user("U3"), window_options={"max_messages": 3})
    assert texts(response.window.messages) == ["U2", "A2", "U3"]
    assert response.conversation == chat.get()
    assert len(chat.append(window_options={}).window.messages) == 5


def test_the_first_write_that_names_an_owner_sets_it(api, chat):
    owner = unique()
    assert chat.append(user("a")).conversation.owner == ""
    assert chat.append(user("b"), owner=owner).conversation.owner == owner
    assert chat.append(user("c")).conversation.owner == owner
    before = chat.page()
    for write in chat.append, chat.replace:
        with refused("OWNER_MISMATCH"):
            write(user("d"), owner="another")
    with refused("OWNER_MISMATCH"):
        chat.update(owner="another", title="mine")
    assert chat.page() == before
    assert api.listed(owner=owner) == [chat.id]


def test_similar_ids_and_owners_stay_distinct(api):
    prefix = unique()
    endings = ["Ab", "ab", "a", "a ", "a\0", "a\0b", "u_1", "u-1", "u_10", "u%", "é", "e\u0301"]
    names = [prefix + ending for ending in (*endings, "a:b", "{a}", "a*")]
    for name in names:
        api.chat(user(name), id=name, owner=name)
    for name in names:
        assert texts(api.chat(id=name).log()) == api.listed(owner=name) == [name]
    erased = [prefix + ending for ending in ("ab", "a", "u_1", "é")]
    for name in erased:
        assert api.EraseOwner(owner=name).conversation_count == 1
    assert [name for name in names if not api.chat(id=name).get().etag] == erased

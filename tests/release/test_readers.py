"""Messages keep working with the parts that a release read from them, though today's differ."""

import json
import random
from contextlib import closing

import pytest

from memorystore import ChatMessage, Part, native
from memorystore.v1.window_pb2 import NOTE_CODE_MEDIA_LEFT_OUT, REASONING_FILTER_NONE
from memorystore_server import running
from memorystore_server.formats import KNOWN_FORMATS
from memorystore_server.formats.first_release import FORMAT_NAMES
from tests.conformance.test_old_media import photo
from tests.release.harness import MAY_INSTALL, InstalledServer
from tests.support.api import Api, assistant, refused, texts, user
from tests.unit.formats.conversations import Author
from tests.unit.formats.real_inputs import all_items
from tests.unit.formats.test_bad_input import damaged

pytestmark = MAY_INSTALL


def samples():
    """Messages in every format: real ones, and copies with fields missing or of a wrong type."""
    rng = random.Random(0)
    items = all_items() + [
        (format, json.loads(message.native.json))
        for format in KNOWN_FORMATS * 3
        for message in Author(rng).turn(format)
    ]
    items += [(format, damaged(item, rng)) for format, item in items * 4]
    messages = [native(format, item) for format, item in items if isinstance(item, dict)]
    for at, message in enumerate(messages):
        # The release needed a role in the formats that it did not know, and took any parts there.
        if message.native.format not in FORMAT_NAMES:
            message.MergeFrom(user("My own words") if at % 2 else assistant())
    return messages


@pytest.fixture(scope="module")
def old(released, tmp_path_factory):
    """A store that the release has filled, its export, and the log as the release listed it."""
    folder = tmp_path_factory.mktemp("readers")
    db, export = folder / "store.db", folder / "export.jsonl"
    with InstalledServer(released, "--db", db) as server, closing(Api(server.address)) as api:
        chat = api.chat(id="samples")
        for message in samples():
            chat.append(message)
        for at, (format, item) in enumerate(all_items()):
            api.chat(user("When?"), native(format, item), id=f"item {at}")
        api.chat(user("Code 4711", photo(50_000)), assistant("Noted."), user("Well?"), id="photo")
        log = chat.log()
    released.run("export", export, "--db", db)
    return db, export, log


@pytest.fixture(scope="module")
def api(old):
    with running(db=str(old[0])) as server, closing(Api(server.address)) as api:
        yield api


def test_the_log_is_listed_as_it_was(old, api):
    assert api.chat(id="samples").log() == old[2]


def test_each_message_can_be_written_again_with_the_parts_that_it_has(old, api):
    copy = api.chat()
    for message in old[2]:
        copy.append(message)
    for before, after in zip(old[2], copy.log(), strict=True):
        assert after.parts == before.parts or not before.parts


def test_other_parts_are_still_refused(old, api):
    for message in old[2][: len(all_items())]:
        edited = ChatMessage(native=message.native, parts=[*message.parts, Part(text="More")])
        with refused("INVALID_FIELD", "disagree"):
            api.chat(edited)


def test_the_export_is_imported_as_it_is(old, present, tmp_path):
    present.run("import", old[1], "--db", tmp_path / "new.db")
    with running(db=str(tmp_path / "new.db")) as server, closing(Api(server.address)) as api:
        assert api.chat(id="samples").log() == old[2]


def test_a_label_on_an_old_message_keeps_the_summary(old, api):
    chat = api.chat(id="samples").fork()
    chat.append(user("Last"))
    chat.summarize(old[2][-1].sequence)
    for message in chat.log()[: len(all_items())]:
        message.metadata["feedback"] = "up"
        chat.edit(message.sequence, message)
    assert chat.window().HasField("summary")


def test_an_old_message_gives_the_window_that_a_new_one_gives(api):
    for at, (format, item) in enumerate(all_items()):
        before, now = api.chat(id=f"item {at}"), api.chat(user("When?"), native(format, item))
        for target in KNOWN_FORMATS:
            for reasoning in 0, REASONING_FILTER_NONE:
                one, other = (c.window(format=target, reasoning=reasoning) for c in (before, now))
                assert one.rendered_json == other.rendered_json
                assert one.pending_tool_call_ids == other.pending_tool_call_ids


def test_every_window_of_the_old_messages_renders(api):
    for target in KNOWN_FORMATS:
        window = api.chat(id="samples").window(format=target, max_messages=10_000)
        assert json.loads(window.rendered_json)


def test_an_old_photo_gives_way(api):
    window = api.chat(id="photo").window(max_bytes=10_000)
    assert texts(window.messages) == ["Code 4711[image left out]", "Noted.", "Well?"]
    assert [note.code for note in window.notes] == [NOTE_CODE_MEDIA_LEFT_OUT]

"""Over all pairs of formats: what a window lacks is accounted for, and media gives way first."""

import base64
import random
import re
import uuid

import pytest

import memorystore_server
from memorystore import Client, ReasoningFilter, Role
from memorystore_server.formats import KNOWN_FORMATS
from tests.unit.formats.conversations import Author
from tests.unit.formats.providers import accepted
from tests.unit.formats.providers.common import PNG, PNG_BASE64

PHOTO_BASE64 = base64.b64encode(PNG + bytes(6000)).decode()
# The room that the note on a placeholder takes in a window, at most.
NOTE_BYTES = 70


@pytest.fixture(scope="module")
def store():
    with memorystore_server.running(db=":memory:") as server, Client(server.address) as store:
        yield store


def holding(store, messages):
    conversation = str(uuid.uuid4())
    store.append_messages(conversation, messages)
    return conversation


def random_log(rng, format):
    """Four turns with photos, of which some were cut short or have lost a message."""
    author, messages = Author(rng), []
    for _ in range(4):
        turn = author.turn(format)
        if rng.random() < 0.3:
            del turn[rng.randrange(1, len(turn)) :]
        elif rng.random() < 0.3 and format != "openai.responses":
            del turn[rng.randrange(1, len(turn))]
        messages += turn
    for message in messages:
        message.native.json = message.native.json.replace(PNG_BASE64, PHOTO_BASE64)
    return messages


def words_of(message):
    return re.findall(r"w\d+w", message.native.json)


def starts_turn(message):
    has_results = any(part.HasField("tool_result") for part in message.parts)
    return message.role == Role.ROLE_USER and not has_results


def without_photos(log, before):
    """Return a copy of a log in which a text stands for each photo before a sequence."""
    copies = []
    for message in log:
        copies.append(copy := type(message).FromString(message.SerializeToString()))
        for part in [each for top in copy.parts for each in (top, *top.tool_result.parts)]:
            if message.sequence < before and len(part.media.data) > 6000:
                part.text = "[image left out]"
                copy.ClearField("native")
    return copies


@pytest.mark.parametrize("source", KNOWN_FORMATS)
def test_any_text_that_a_window_lacks_is_noted_or_counted(store, source):
    lacking = 0
    for seed in range(6):
        rng = random.Random(seed)
        conversation = holding(store, random_log(rng, source))
        log = list(store.list_messages(conversation))
        for target in KNOWN_FORMATS * 2:
            options = {
                "max_messages": rng.choice([2, 5, 12, 1000]),
                "max_bytes": rng.choice([2000, 8000, 30_000, 10**6]),
                "reasoning": rng.choice(ReasoningFilter.values()),
            }
            window = store.get_window(conversation, format=target, **options).window
            case = seed, target, options
            accepted(target, window.rendered_json)
            shown = {message.sequence for message in window.messages}
            noted = {note.sequence for note in window.notes}
            assert window.omitted_count == sum(m.sequence not in shown for m in log), case
            assert window.over_budget or window.ByteSize() <= options["max_bytes"], case
            for message in log:
                if any(word not in window.rendered_json for word in words_of(message)):
                    assert message.sequence not in shown or message.sequence in noted, case
                    lacking += 1
    assert lacking


@pytest.mark.parametrize("source", KNOWN_FORMATS)
def test_no_turn_is_omitted_that_would_fit_without_its_old_media(store, source):
    saved_turns = 0
    for seed in range(4):
        rng = random.Random(seed)
        conversation = holding(store, random_log(rng, source))
        log = list(store.list_messages(conversation))
        newest_turn = max(message.sequence for message in log if starts_turn(message))
        light = holding(store, without_photos(log, newest_turn))
        for target in KNOWN_FORMATS:
            turns = {"format": target, "max_turns": rng.randint(2, 4)}
            expected = store.get_window(light, **turns).window
            room = expected.ByteSize() + NOTE_BYTES * len(expected.messages)
            window = store.get_window(conversation, max_bytes=room, **turns).window
            assert window.omitted_count == expected.omitted_count, (seed, turns)
            assert not window.over_budget
            saved_turns += store.get_window(conversation, **turns).window.ByteSize() > room
    assert saved_turns

"""Converts random conversations from every format to every format."""

import json
import random

import pytest

from memorystore_server.formats import KNOWN_FORMATS, complete, render_log
from tests.unit.formats.conversations import Author, any_message
from tests.unit.formats.providers import accepted, stand_in
from tests.unit.formats.providers.common import PNG_BASE64
from tests.unit.formats.windows import window_of

SEEDS = range(25)


def conversation(seed, formats):
    author = Author(random.Random(seed))
    messages = [message for format in formats for message in author.turn(format)]
    return messages, author.words


def check_crossing(target, messages, words):
    """Assert that `target` gets a valid request: all texts and images, no foreign signature."""
    rendered = window_of(target, *messages).rendered_json
    accepted(target, rendered)
    assert [word for word in words if rendered.count(word) != 1] == []
    # A target that relays signatures has a `check` that each is addressed to its own provider.
    for format in () if hasattr(stand_in(target), "RELAYS_SIGNATURES") else KNOWN_FORMATS:
        if (secret := stand_in(format).SECRET) not in (None, stand_in(target).SECRET):
            assert secret not in rendered
    written = "".join(message.native.json for message in messages)
    assert rendered.count(PNG_BASE64) == written.count(PNG_BASE64)
    for message in messages:
        assert message.native.format != target or message.native.json in rendered


@pytest.mark.parametrize("target", KNOWN_FORMATS)
@pytest.mark.parametrize("source", KNOWN_FORMATS)
def test_a_conversation_crosses_whole_and_is_accepted(source, target):
    for seed in SEEDS:
        check_crossing(target, *conversation(seed, [source] * 3))


@pytest.mark.parametrize("target", KNOWN_FORMATS)
def test_four_providers_take_turns(target):
    for seed in SEEDS:
        check_crossing(target, *conversation(seed, random.Random(seed).sample(KNOWN_FORMATS, 4)))


@pytest.mark.parametrize("format", KNOWN_FORMATS)
def test_the_same_format_comes_back_byte_for_byte_with_no_notes(format):
    for seed in SEEDS:
        messages, _ = conversation(seed, [format] * 3)
        window = window_of(format, *messages)
        expected = ":[" + ",".join(message.native.json for message in messages) + "]}"
        assert window.rendered_json.endswith(expected)
        assert render_log(format, window.messages) == window.rendered_json
        assert not window.notes


@pytest.mark.parametrize("target", KNOWN_FORMATS)
@pytest.mark.parametrize("source", KNOWN_FORMATS)
def test_a_longer_window_starts_as_the_shorter_one_did(source, target):
    """Providers cache prompts by prefix, so a new turn must not change how older ones render."""
    short, _ = conversation(1, [source] * 2)
    long, _ = conversation(1, [source] * 3)
    start = window_of(target, *short).rendered_json.removesuffix("]}")
    assert window_of(target, *long).rendered_json.startswith(start)


@pytest.mark.parametrize("target", KNOWN_FORMATS)
def test_any_page_of_any_log_renders(target):
    for seed in range(100):
        rng = random.Random(seed)
        messages, _ = conversation(seed, KNOWN_FORMATS)
        for message in messages:
            complete(message)
        page = rng.sample(messages + [any_message(rng) for _ in range(20)], 15)
        rendered = render_log(target, page)
        assert len(json.loads(rendered)) == 1
        for message in page:
            assert message.native.format != target or message.native.json in rendered

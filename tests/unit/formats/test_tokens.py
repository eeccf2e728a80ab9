"""Checks the token estimate on a few samples. tests/load/token_error.py measures it on more."""

import pytest

from memorystore import Media, Reasoning, ToolCall, assistant, tool_result, user
from memorystore_server.formats import estimate_text_tokens, estimate_tokens
from tests.unit.formats.windows import stored

PROSE = (
    "The ferry left an hour late, so we missed the last train and spent the night in a small "
    "hotel by the harbour. In the morning the owner drove us to the station herself."
)
CODE = """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / 2
"""
JSON = (
    '{"id":"7f3c9a2e-41d8-4b6f-9c05-e2a81d7b3f64","time":1718035200,"price":42.17,"tags":["a","b"]}'
)


@pytest.mark.parametrize(
    ("text", "o200k_tokens"),
    [
        ("", 0),
        (PROSE, 37),
        (CODE, 38),
        (JSON, 55),
        ("渡轮晚点了一个小时，我们没赶上最后一班火车，只好在港口旁的小旅馆住了一夜。", 29),
        ("フェリーが一時間遅れたので終電に間に合わず、港の近くの小さな宿に泊まりました。", 33),
        ("😀🎉🚀👍", 6),
    ],
)
def test_the_estimate_is_high_but_not_double(text, o200k_tokens):
    assert o200k_tokens <= estimate_text_tokens(text) <= 1.75 * o200k_tokens


def test_media_has_a_fixed_cost_wherever_it_is():
    short, long = (Media(mime_type="audio/wav", data=bytes(size)) for size in (1, 300_000))
    assert estimate_tokens(user(long)) == estimate_tokens(user(short)) == 1604
    assert estimate_tokens(tool_result("a", long)) == 1612
    image = stored("openai.responses", {"type": "image_generation_call", "result": "Qq0" * 99_999})
    assert estimate_tokens(image) == 1604


def test_text_counts_in_every_kind_of_part():
    for message in (
        user(PROSE),
        assistant(ToolCall(arguments=PROSE)),
        assistant(Reasoning(text=PROSE)),
        tool_result("a", PROSE),
    ):
        assert 0 < estimate_tokens(message) - estimate_text_tokens(PROSE) <= 12


def test_encrypted_reasoning_counts_by_its_length():
    assert estimate_tokens(assistant(Reasoning(text="Short.", signature="s" * 4000))) == 1004

"""ListMessages."""

import json

import pytest

from tests.support.api import (
    Api,
    refused,
    result,
    sequences,
    system,
    texts,
    tool,
    turns,
    user,
)

MEGABYTE = "x" * 1_000_000


def paged(chat, **fields):
    return [sequences(page.messages) for page in chat.pages(**fields)]


def test_pages_run_both_ways_and_the_last_has_no_token(api):
    chat = api.chat(*turns(4))
    chat.remove(3, 4)
    assert paged(chat, page_size=3) == [[1, 2, 5], [6, 7, 8]]
    assert paged(chat, page_size=4, newest_first=True) == [[8, 7, 6, 5], [2, 1]]
    assert paged(chat, page_size=3, after_sequence=3) == [[5, 6, 7], [8]]
    assert paged(chat, page_size=2, after_sequence=5, newest_first=True) == [[8, 7], [6]]
    assert paged(chat, after_sequence=2**63 - 1) == [[]]


def test_the_page_size_has_a_default_and_a_ceiling(api):
    chat = api.chat(*turns(501))
    assert len(chat.page().messages) == 100
    assert [len(page) for page in paged(chat, page_size=5000)] == [1000, 2]


def test_pages_do_not_drift_under_appends(api):
    chat = api.chat(*turns(5))
    newest, oldest = chat.page(page_size=3, newest_first=True), chat.page(page_size=8)
    assert sequences(newest.messages) == [10, 9, 8]
    chat.append(user("more"))
    older = chat.page(page_size=3, newest_first=True, page_token=newest.next_page_token)
    assert sequences(older.messages) == [7, 6, 5]
    assert paged(chat, page_size=8, page_token=oldest.next_page_token) == [[9, 10, 11]]


def test_a_token_does_not_lead_into_another_conversation_of_the_same_id(api):
    chat = api.chat(*turns(2))
    token = chat.page(page_size=1).next_page_token
    chat.delete()
    chat.append(*turns(2))
    assert paged(chat, page_size=1, page_token=token) == [[]]


def test_a_token_belongs_to_its_request(api):
    chat = api.chat(*turns(2))
    token = chat.page(page_size=1).next_page_token
    assert paged(chat, page_size=5, page_token=token) == [[2, 3, 4]]
    for asked, fields in (api.chat(), {}), (chat, {"newest_first": True}):
        with refused("INVALID_FIELD", "page_token"):
            asked.page(page_token=token, **fields)


def test_the_log_is_raw_and_the_slots_come_on_the_first_page(api):
    chat = api.chat(system("S"), *turns(15), tool(result("nobody asked")))
    chat.summarize(10)
    first, second = chat.pages(page_size=20)
    assert sequences([*first.messages, *second.messages]) == list(range(1, 32))
    assert (texts([first.system_message]), first.summary.through_sequence) == (["S"], 10)
    assert [field.name for field, _ in second.ListFields()] == ["conversation", "messages"]


def test_a_page_is_rendered_oldest_first_without_the_slots(api):
    chat = api.chat(system("S"), *turns(2))
    page = chat.page(page_size=2, newest_first=True, format="openai.chat")
    assert [item["role"] for item in json.loads(page.rendered_json)["messages"]] == [
        "user",
        "assistant",
    ]


@pytest.fixture(scope="module")
def heavy(api):
    chat = api.chat(system(MEGABYTE), *[user(MEGABYTE)] * 3)
    chat.append(*[user(MEGABYTE)] * 3)
    return chat


@pytest.mark.parametrize("fields", [{}, {"newest_first": True}, {"format": "anthropic"}])
def test_pages_stop_before_3_mib(heavy, fields):
    pages = heavy.pages(**fields)
    assert max(page.ByteSize() for page in pages) < 3 << 20
    listed = [message.sequence for page in pages for message in page.messages]
    assert listed == sorted(range(1, 7), reverse="newest_first" in fields)


def test_a_default_window_fits_a_plain_stub(heavy):
    assert sequences(heavy.window().messages) == [5, 6]
    assert sequences(heavy.window(format="openai.chat", omit_system_message=True).messages) == [6]


def test_a_larger_message_travels_alone(api):
    chat = api.chat(user("small"), user(MEGABYTE * 11), user("small"))
    roomy = Api(api.server.address, [("grpc.max_receive_message_length", 16 << 20)])
    pages = roomy.chat(id=chat.id).pages()
    roomy.close()
    assert [sequences(page.messages) for page in pages] == [[1], [2], [3]]
    assert texts(pages[1].messages) == [MEGABYTE * 11]

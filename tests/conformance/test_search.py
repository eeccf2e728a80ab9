"""SearchMessages, through the engine's text index if it has one, and through the scan."""

import pytest

from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from memorystore.v1.message_pb2 import ROLE_ASSISTANT, ROLE_TOOL, ROLE_USER
from tests.support.api import (
    assistant,
    call,
    refused,
    result,
    system,
    thought,
    tool,
    unique,
    user,
)

TEXTS = {
    "plain": "The quick brown fox, and NEAR it a dog.",
    "accents": "Crème BRÛLÉE in der Straße, Łódź",
    "decomposed": "re\u0301sume\u0301 \ufb01le ＷＩＤＥ",
    "cyrillic": "Привет, ΟΔΌΣ",
    "chinese": "我想去北京旅游",
    "japanese": "東京タワーへiPhoneで行きます",
    "thai": "ฉันชอบกินข้าวผัด",
    "hindi": "मुझे किताब पसंद है",
    "korean": "서울에서 만나요",
    "arabic": "مَرْحَبًا بالعالم",
    "symbols": 'it\'s "quoted" a-b c_d 100% nul\0byte 🎉party',
}
QUERIES = {
    "plain": ["FOX quick", "fox AND dog", "NEAR(dog fox)", "-dog", "dog*", '"fox', "fox:^the"],
    "accents": ["creme brulee", "CRÈME", "strasse", "lodz"],
    "decomposed": ["résumé", "resume", "file", "wide"],
    "cyrillic": ["ПРИВЕТ", "οδος"],
    "chinese": ["北京", "想", "去北京 旅游"],
    "japanese": ["タワー", "iphone", "東京 行き"],
    "thai": ["ข้าวผัด", "กิน"],
    "hindi": ["किताब"],
    "korean": ["서울"],
    "arabic": ["مرحبا"],
    "symbols": ["it's quoted", "100%", "c_d", "nul\0byte", "byte", "🎉", "party"],
    None: ["fox cat", "fox OR cat", "qui", "qui*", "京北", "北游", "कताब", "*", '"', "%", "'; --"],
}


@pytest.fixture(scope="module", params=["index", "scan"])
def api(api, request):
    api.engine.hides_index = False
    if request.param == "index" and api.engine.text_index is None:
        pytest.skip("this engine has no text index")
    api.engine.hides_index = request.param == "scan"
    return api


@pytest.fixture
def owner():
    return unique()


@pytest.fixture(scope="module")
def library(api):
    return api.chat(*(user(text, id=name) for name, text in TEXTS.items()))


@pytest.mark.parametrize("name", QUERIES)
def test_all_words_must_occur_folded_and_never_as_syntax(api, library, name):
    for query in QUERIES[name]:
        hits = api.hits(query, conversation_id=library.id)
        assert [hit.message.id for hit in hits] == ([name] if name else []), query


def test_text_tool_arguments_and_results_of_the_log_are_searched(api, owner):
    chat = api.chat(
        system("needle"),
        user("a needle"),
        assistant(call("c", '{"q": "line\\nneedle caf\\u00e9"}')),
        tool(result("c", "needle")),
        assistant(thought("needle"), metadata={"needle": "needle"}),
        owner=owner,
    )
    chat.summarize(4, "needle")
    hits = api.hits("needle", owner=owner)
    assert [hit.message for hit in hits] == chat.log()[2::-1]
    assert {hit.conversation_id for hit in hits} == {chat.id}
    assert [hit.message.sequence for hit in api.hits("café", owner=owner)] == [2]


def test_filters(api, serve, owner):
    hides_index, word = api.engine.hides_index, unique("w")
    api = serve()
    api.engine.hides_index = hides_index
    chat = api.chat(
        user(f"{word} 1", create_time={"seconds": 100}),
        assistant(f"{word} 2", create_time={"seconds": 200}),
        owner=owner,
    )
    api.chat(user(f"{word} 3"), owner=owner + " ")
    adopted = api.chat(user(f"{word} 4"))

    def found(**filters):
        return "".join(text[-1] for text in api.found(word, **filters))

    assert found() == "4321"
    assert found(owner=owner) == found(conversation_id=chat.id) == "21"
    assert found(conversation_id=chat.id, owner="another") == found(conversation_id=word) == ""
    assert found(roles=[ROLE_ASSISTANT, ROLE_TOOL]) == "2"
    assert found(roles=[ROLE_USER], start_time={"seconds": 101}) == "43"
    assert found(start_time={"seconds": 100}, end_time={"seconds": 200}) == "1"
    assert found(end_time={}) == ""
    adopted.update(owner=owner)
    assert found(owner=owner) == "421"


def test_a_search_sees_every_acknowledged_write(api, chat, owner):
    settings = {"capacity": 4, "overflow": OVERFLOW_TRIM, "ttl": {"seconds": 60}}

    def add(*numbers):
        chat.append(*(user(f"word {n}") for n in numbers), owner=owner, settings=settings)

    for write, numbers in (
        (lambda: add(1, 2, 3, 4), "4321"),
        (lambda: add(5), "5432"),
        (lambda: chat.edit(3, user("redacted")), "542"),
        (lambda: chat.remove(4), "52"),
        (lambda: chat.replace(user("word 6"), after_sequence=3), "62"),
        (lambda: chat.delete(), ""),
        (lambda: add(7), "7"),
        (lambda: api.clock.advance(61), ""),
        (lambda: add(8), "8"),
    ):
        write()
        assert "".join(text[-1] for text in api.found("word", owner=owner)) == numbers


def test_pages_neither_skip_nor_repeat_under_appends(api, owner):
    chat = api.chat(*(user(f"word {n}") for n in range(300)), owner=owner)
    first = api.SearchMessages(query="word", owner=owner)
    assert len(first.hits) == 100
    chat.append(user("word late"))
    token = first.next_page_token
    rest = api.found("word", owner=owner, page_size=150, page_token=token)
    assert rest == [f"word {n}" for n in reversed(range(200))]
    with refused("INVALID_FIELD", "page_token"):
        api.SearchMessages(query="other", owner=owner, page_token=token)


def test_pages_are_bounded_in_bytes(api, owner):
    api.chat(*[user("word " + "x" * 1_000_000)] * 5, owner=owner)
    pages = list(api.pages("SearchMessages", query="word", owner=owner))
    assert max(page.ByteSize() for page in pages) < 3 << 20
    assert [hit.message.sequence for page in pages for hit in page.hits] == [5, 4, 3, 2, 1]


@pytest.mark.parametrize("filler", ["hay ", "Straße é ", "干草"])
def test_a_snippet_is_plain_text_around_the_match(api, filler):
    chat = api.chat(user(filler * 500 + " <Needle> " + filler * 500), user("a needle"))
    short, long = (hit.snippet for hit in api.hits("needle", conversation_id=chat.id))
    assert short == "a needle"
    assert " <Needle> " in long
    assert len(long) < 300


@pytest.fixture
def short_stretches(monkeypatch):
    monkeypatch.setattr("memorystore_server.operations.search.scan._STRETCH_CONVERSATIONS", 3)
    monkeypatch.setattr("memorystore_server.operations.search.scan._STRETCH_ROWS", 10)


@pytest.mark.usefixtures("short_stretches")
def test_a_search_across_many_stretches_finds_each_match_once(api, owner):
    written = []
    for number, length in enumerate([1, 25, 0, 10, 1, 1, 1, 1, 9, 2]):
        batch = [f"word {number} {n} {'rare' * (number == 0)}" for n in range(length)]
        api.chat(system("S"), *map(user, batch), owner=owner)
        written += batch
    for size in 1, 7, 100:
        assert api.found("word", owner=owner, page_size=size) == written[::-1]
    assert api.found("rare", owner=owner) == written[:1]
    _, rows, _ = api.engine.cost_of(lambda: api.SearchMessages(query="rare", owner=owner))
    assert rows <= 10


def test_the_newest_written_comes_first_edits_and_forks_included(api, owner):
    a, b = api.chat(user("word a1"), owner=owner), api.chat(user("word b1"), owner=owner)
    a.append(user("word a2", create_time={"seconds": 1}))
    assert api.found("word", owner=owner) == ["word a2", "word b1", "word a1"]
    a.edit(1, user("word edited"))
    assert api.found("word", owner=owner) == ["word edited", "word a2", "word b1"]
    fork = b.fork()
    hits = api.hits("word", owner=owner)
    assert [hit.conversation_id for hit in hits] == [fork.id, a.id, a.id, b.id]


@pytest.mark.usefixtures("short_stretches")
def test_appends_between_pages_repeat_nothing_across_stretches(api):
    chat = api.chat(*(user(f"word {n}") for n in range(15)))
    seen = []
    for page in api.pages("SearchMessages", query="word", conversation_id=chat.id, page_size=4):
        seen += [hit.message.sequence for hit in page.hits]
        chat.append(*[user("other")] * 8)
    assert seen == list(range(15, 0, -1))

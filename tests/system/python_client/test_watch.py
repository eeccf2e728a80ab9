import asyncio
import random

import pytest

from memorystore import (
    AsyncClient,
    Follower,
    Media,
    Overflow,
    Settings,
    assistant,
    errors,
    system,
    text_of,
    user,
)


def catch_up(follower, events, etag):
    for event in events:
        follower.apply(event)
        if event.caught_up and event.conversation.etag == etag:
            return
    pytest.fail("the watch ended")


def test_a_watch_resumes_after_a_stop_and_a_crash(connect, own_server, chat):
    client = connect(own_server.address)
    client.append_messages(chat, [user("old"), user("0")])
    events = client.watch_conversation(chat, tail=1)
    seen = [next(events)]
    for text, end in (("1", own_server.stop), ("2", own_server.kill)):
        end()
        own_server.start()
        client.append_messages(chat, [user(text)])
        seen.append(next(event for event in events if event.messages))
    assert [text_of(message) for event in seen for message in event.messages] == ["0", "1", "2"]
    assert [event.is_snapshot for event in seen] == [True, False, False]


def test_a_watch_outlasts_the_timeout_while_the_server_is_down(connect, own_server, chat, worker):
    client = connect(own_server.address)
    client.get_conversation(chat)
    events = client.with_timeout(1).watch_conversation(chat)
    next(events)
    own_server.kill()
    following = worker.submit(next, (event for event in events if event.messages))
    with pytest.raises(TimeoutError):
        following.result(timeout=1.2)
    own_server.start()
    client.append_messages(chat, [user("back")])
    assert text_of(following.result().messages[0]) == "back"


def test_a_snapshot_that_is_cut_goes_on_where_it_was(connect, proxy, store, chat):
    bulk = Media(mime_type="image/png", data=bytes(2_000_000))
    written = store.append_messages(chat, [user(f"part {n}", bulk) for n in range(3)])
    proxy.cut_at("part 2")
    follower = Follower()
    catch_up(follower, connect(proxy.address).watch_conversation(chat), written.conversation.etag)
    assert proxy.cuts == 1
    assert [message.sequence for message in follower.messages] == [1, 2, 3]


@pytest.mark.parametrize("seed", range(3))
def test_a_follower_equals_the_store(connect, proxy, store, chat, seed):
    rng = random.Random(seed)
    trimming = Settings(capacity=6, overflow=Overflow.OVERFLOW_TRIM)

    def append():
        store.append_messages(chat, [user(str(rng.random())), assistant("ok")], settings=trimming)

    def summarise():
        append()
        now = store.get_conversation(chat)
        store.save_summary(chat, "so far", through_sequence=now.last_sequence, base_etag=now.etag)

    writes = [
        *[append] * 5,
        summarise,
        lambda: store.append_messages(chat, [system(str(rng.random()))]),
        lambda: store.remove_messages(chat, oldest=rng.randint(1, 7)),
        lambda: store.remove_messages(chat, newest=1),
        lambda: store.replace_messages(chat, [user("anew")]),
        lambda: store.delete_conversation(chat),
    ]
    follower = Follower()
    events = connect(proxy.address).watch_conversation(chat)
    follower.apply(next(events))
    for step in range(30):
        if step % 10 == 0:
            proxy.cut_at(chat)
        for write in rng.choices(writes, k=rng.randint(1, 3)):
            write()
        [page] = store.list_messages(chat).pages()
        if page.conversation.etag != follower.conversation.etag:
            catch_up(follower, events, page.conversation.etag)
        assert follower == Follower(
            page.conversation,
            page.system_message if page.HasField("system_message") else None,
            page.summary if page.HasField("summary") else None,
            list(page.messages),
        )
    assert proxy.cuts


def test_closing_the_client_ends_a_watch(client, chat, worker):
    events = client.watch_conversation(chat)
    next(events)
    rest = worker.submit(list, events)
    with pytest.raises(TimeoutError):
        rest.result(timeout=0.1)
    client.close()
    assert rest.result() == []


def test_a_refused_watch_raises(client, chat):
    with pytest.raises(errors.InvalidArgumentError):
        next(client.watch_conversation(chat, tail=-1))


async def test_a_watching_task_can_be_cancelled(server, chat):
    async with AsyncClient(server.address) as client:
        events = client.watch_conversation(chat)
        await anext(events)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.05)

"""The worked example in docs/architecture.md is what a server really does."""

import re
from contextlib import closing

from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from memorystore_server import running
from memorystore_server.engines.sqlite import SqliteEngine
from memorystore_server.model.etag import Etag
from memorystore_server.model.storage_pb2 import HeadData
from tests.docs.pages import ROOT
from tests.support.api import Api, assistant, sequences, turns, user

PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")


class RemembersItsLastHead(SqliteEngine):
    async def commit(self, change):
        self.head = change.after
        return await super().commit(change)


def test_the_table_shows_the_head_and_the_etag_after_each_write():
    engine, labels, table = RemembersItsLastHead(":memory:"), {"E": {}, "S": {}, "R": {}}, []

    def label(letter, number):
        """Name random numbers as the page does: E1 for the first epoch seen, E2 for the second."""
        return labels[letter].setdefault(number, f"{letter}{len(labels[letter]) + 1}")

    def add_row(write, chat):
        data, text = HeadData.FromString(engine.head.data), chat.get().etag
        epoch, floor, sequence, stamp, revision = Etag.parse(text)
        table.append(
            f"| {write} | {' '.join(map(str, sequences(chat.log())))} | {engine.head.floor} "
            f"| {data.last_sequence} | {data.message_count} | {data.turn_start} "
            f"| {label('E', epoch)}, {floor}, {sequence}, {label('S', stamp)}, "
            f"{label('R', revision)} |"
        )
        return text

    def resume(chat, etag):
        event = next(watch := chat.send("WatchConversation", after_etag=etag))
        watch.cancel()
        return event.is_snapshot, sequences(event.messages)

    with running(engine=engine) as server, closing(Api(server.address)) as api:
        chat = api.chat(*turns(2), settings={"capacity": 4, "overflow": OVERFLOW_TRIM})
        first_etag = add_row("Append", chat)
        chat.append(user("U3"))
        second_etag = add_row("Trim", chat)
        assert resume(chat, first_etag) == (False, [5])
        chat.send("UpdateMessage", sequence=4, message=assistant("Corrected"))
        add_row("Edit", chat)
        assert resume(chat, second_etag) == (True, [3, 4, 5])

    assert re.findall(r"^\| (?:Append|Trim|Edit) \|.*", PAGE, re.M) == table


def test_the_files_and_folders_that_the_page_names_exist():
    named = re.findall(r"`([\w/]+/|[\w/]+\.(?:py|proto))`", PAGE)
    assert named
    for path in set(named) - {"__init__.py"}:
        assert (ROOT / path).exists() or (ROOT / "server/memorystore_server" / path).exists(), path

"""What exports to other stores' tables share: a new SQLite file, and a count of what is lost."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import apsw

from memorystore.v1.message_pb2 import ChatMessage, Part
from memorystore_server.transfer.records import EMPTY_KEY_ID, Heading


class TableWriter:
    """Takes each conversation's heading and then its messages, the system message first."""

    def __init__(self, path: Path, schema: str) -> None:
        # What the format cannot hold, and how many of each.
        self.left_out = Counter[str]()
        self._key = ""
        self._connection = apsw.Connection(str(path))
        # The file gets its name only once it is complete.
        self._connection.pragma("journal_mode", "OFF")
        self._connection.execute(f"BEGIN; {schema}")

    def begin(self, heading: Heading) -> None:
        conversation = heading.conversation
        self._key = "" if conversation.id == EMPTY_KEY_ID else conversation.id
        self._lose("summaries", heading.summary is not None)
        self._lose("titles", bool(conversation.title))
        self._lose("conversations' metadata", bool(conversation.metadata))
        self._lose("conversations' settings", conversation.settings.ByteSize() > 0)
        if heading.system_message:
            self.add(heading.system_message)

    def add(self, message: ChatMessage) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        self._connection.execute("COMMIT")

    def close(self) -> None:
        self._connection.close()

    def _lose(self, what: str, count: int = 1) -> None:
        if count:
            self.left_out[what] += count

    def _lose_extras(self, message: ChatMessage) -> None:
        """Count what neither Ballerina nor Spring keeps of a message."""
        self._lose("media", sum(part.HasField("media") for part in message.parts))
        self._lose("reasoning", sum(part.HasField("reasoning") for part in message.parts))
        self._lose("messages' ids", bool(message.id))
        self._lose("messages' metadata", bool(message.metadata))
        self._lose("token counts", message.HasField("token_count"))
        self._lose("messages' native forms", message.HasField("native"))


def text_of(parts: Iterable[Part]) -> str | None:
    texts = [part.text for part in parts if part.HasField("text")]
    return "\n".join(texts) if texts else None

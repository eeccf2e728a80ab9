"""What all paged and streamed answers share: their bounds, and page tokens."""

import base64
import struct
import zlib
from typing import Any

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import Row
from memorystore_server.errors import invalid
from memorystore_server.model.rows import HEADER_BYTES
from memorystore_server.model.storage_pb2 import Slots
from memorystore_server.model.validation import check_at_least

PAGE_BYTES = 3 << 20
PAGE_DEFAULT, PAGE_MOST = 100, 1000
_TOKEN_ROOM = 256

MessagePage = api.ListMessagesResponse | api.WatchConversationResponse | api.ExportOwnerResponse


def page_size(asked: int) -> int:
    check_at_least("page_size", asked, 0)
    return min(asked or PAGE_DEFAULT, PAGE_MOST)


def fill_slots(page: MessagePage, data: bytes) -> None:
    slots = Slots.FromString(data)
    if slots.HasField("system_message"):
        page.system_message.CopyFrom(slots.system_message)
    if slots.HasField("summary"):
        page.summary.CopyFrom(slots.summary)


def fill_page(page: MessagePage, rows: list[Row], *, may_be_empty: bool = False) -> int:
    """Add the messages that fit, and return their number. One that is too large travels alone."""
    room = PAGE_BYTES - _TOKEN_ROOM - page.ByteSize()
    for taken, (_, data) in enumerate(rows):
        room -= len(data)  # A row's header is longer than the framing that replaces it.
        if room < 0 and (taken or may_be_empty):
            return taken
        page.messages.add().MergeFromString(data[HEADER_BYTES:])
    return len(rows)


class PageTokens:
    """Tokens that hold a place and nothing else, so that one grants nothing.

    A checksum ties each to the `scope` of its request, to catch one that is damaged or misused.
    """

    def __init__(self, layout: str, *scope: object) -> None:
        self._layout = struct.Struct(layout)
        self._seed = zlib.crc32(ascii((layout, scope)).encode())

    def make(self, *place: object) -> str:
        data = self._layout.pack(*place)
        return base64.urlsafe_b64encode(data + self._checksum(data)).decode()

    def read(self, token: str) -> tuple[Any, ...]:
        try:
            data = base64.urlsafe_b64decode(token)
            if data[-4:] == self._checksum(data[:-4]):
                return self._layout.unpack(data[:-4])
        except (ValueError, struct.error):
            pass
        raise invalid(
            "page_token does not belong to this request; "
            "pass next_page_token as it came, and leave the other fields unchanged"
        )

    def _checksum(self, data: bytes) -> bytes:
        return zlib.crc32(data, self._seed).to_bytes(4)

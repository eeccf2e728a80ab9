"""A `Session` of the OpenAI Agents SDK that is kept in MemoryStore."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from agents import TResponseInputItem
from agents.memory import SessionABC

from memorystore import AsyncClient, ChatMessage, Role, WindowOptions, native
from memorystore.adapters._owner import check_owner
from memorystore.errors import AbortedError
from memorystore.v1.memory_store_pb2 import ListMessagesResponse

if TYPE_CHECKING:
    from agents.memory import SessionSettings

__all__ = ["MemoryStoreSession"]

_FORMAT = "openai.responses"
_LARGEST_PAGE = 1000


class MemoryStoreSession(SessionABC):
    """A session on one conversation. Other frameworks' messages are read as Responses items."""

    def __init__(
        self,
        session_id: str,
        client: AsyncClient | None = None,
        *,
        owner: str = "",
        window_options: WindowOptions | None = None,
        session_settings: SessionSettings | None = None,
    ) -> None:
        """
        Args:
            session_id: The conversation's id.
            client: Share one between sessions. By default one is made from the environment.
            owner: Whose conversation it is. Another owner's is neither read nor written.
            window_options: Give the model a window, with the summary, instead of the whole log.
            session_settings: The SDK's settings. Their `limit` wins over `window_options`.
        """
        self.session_id = session_id
        self.session_settings = session_settings
        self._client = client or AsyncClient()
        self._owner = owner
        self._window_options = window_options

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Return the history, oldest first.

        With a limit, this returns exactly the newest items, even if that separates a tool result
        from its call. When the SDK resumes a run, it compares them with the items that it wrote.
        """
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        if limit is not None:
            return await self._newest(limit) if limit > 0 else []
        if self._window_options is not None:
            return await self._window(self._window_options)
        listing = self._client.list_messages(
            self.session_id, format=_FORMAT, page_size=_LARGEST_PAGE
        )
        return [item async for page in listing.pages() for item in self._items(page)]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Append the items: all of them, or none."""
        if items:
            messages = map(_message, items)
            await self._client.append_messages(self.session_id, messages, owner=self._owner)

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove and return the newest item."""
        while True:
            try:
                return await self._pop()
            except AbortedError:
                continue  # Another writer came between the read and the removal.

    async def clear_session(self) -> None:
        """Empty the log and the summary. The owner, title and system message stay."""
        if self._owner:
            check_owner(await self._client.get_conversation(self.session_id), self._owner)
        await self._client.remove_messages(self.session_id, log=True)

    async def _newest(self, count: int) -> list[TResponseInputItem]:
        items: list[TResponseInputItem] = []
        listing = self._client.list_messages(
            self.session_id, format=_FORMAT, newest_first=True, page_size=min(count, _LARGEST_PAGE)
        )
        async for page in listing.pages():
            items[:0] = self._items(page)
            if len(items) >= count:
                break
        return items[-count:]

    async def _window(self, options: WindowOptions) -> list[TResponseInputItem]:
        given = {field.name: value for field, value in options.ListFields()}
        response = await self._client.get_window(self.session_id, **{**given, "format": _FORMAT})
        check_owner(response.conversation, self._owner)
        return _parse(response.window.rendered_json)

    async def _pop(self) -> TResponseInputItem | None:
        """Remove the newest item, or raise `AbortedError` if the conversation changes meanwhile.

        A message from another framework may render as several items, or as none. A message with no
        items is skipped and kept. A message with several is replaced by all but its last item.
        """
        skipped: list[ChatMessage] = []
        etag = None
        listing = self._client.list_messages(
            self.session_id, format=_FORMAT, newest_first=True, page_size=1
        )
        async for page in listing.pages():
            etag = etag or page.conversation.etag
            if not (items := self._items(page)):
                skipped[:0] = page.messages
                continue
            *kept, popped = items
            sequence = page.messages[0].sequence
            if kept:
                await self._client.replace_messages(
                    self.session_id,
                    [*map(_message, kept), *skipped],
                    after_sequence=sequence - 1,
                    expected_etag=etag,
                )
            else:
                await self._client.remove_messages(
                    self.session_id, sequences=[sequence], expected_etag=etag
                )
            return popped
        return None

    def _items(self, page: ListMessagesResponse) -> list[TResponseInputItem]:
        check_owner(page.conversation, self._owner)
        return _parse(page.rendered_json)


def _parse(rendered_json: str) -> list[TResponseInputItem]:
    items: list[TResponseInputItem] = json.loads(rendered_json)["input"]
    return items


def _message(item: TResponseInputItem) -> ChatMessage:
    message = native(_FORMAT, item)
    if item.get("role") == "system":
        # The SDK expects to read this item back in order. As ROLE_SYSTEM it would leave the log and
        # replace the conversation's system message.
        message.role = Role.ROLE_DEVELOPER
    return message

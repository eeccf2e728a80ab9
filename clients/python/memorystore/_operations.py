"""The 16 RPCs as methods, written once for both clients."""

import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime

from google.protobuf.timestamp_pb2 import Timestamp

from memorystore._plans import Call, Listing, Stream, changed, paged, streamed, unary
from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.conversation_pb2 import Conversation, Settings
from memorystore.v1.message_pb2 import ChatMessage, Role
from memorystore.v1.window_pb2 import ReasoningFilter, WindowOptions


class Operations:
    """Each method returns the RPC's response, or its one field if it has no other.

    A write is atomic. It gets a random `request_id` unless you give one, and keeps it through
    retries. With `expected_etag` it is applied only in that state; `""` means "does not exist".
    """

    @unary
    def append_messages(
        self,
        conversation_id: str,
        messages: Iterable[ChatMessage],
        *,
        owner: str = "",
        settings: Settings | None = None,
        must_exist: bool = False,
        window_options: WindowOptions | None = None,
        expected_etag: str | None = None,
        request_id: str = "",
    ) -> Call[api.AppendMessagesResponse]:
        """Add messages to the log. With `window_options`, the response holds the new window.

        `settings` count only if this write creates the conversation.
        """
        request = api.AppendMessagesRequest(
            conversation_id=conversation_id,
            messages=messages,
            owner=owner,
            settings=settings,
            must_exist=must_exist,
            window_options=window_options,
            expected_etag=expected_etag,
            request_id=request_id or _new_id(),
        )
        return Call(request)

    @unary
    def get_window(
        self,
        conversation_id: str,
        *,
        max_messages: int | None = None,
        max_turns: int | None = None,
        max_tokens: int | None = None,
        max_bytes: int | None = None,
        stride: int = 0,
        format: str = "",
        omit_system_message: bool = False,
        reasoning: ReasoningFilter | None = None,
    ) -> Call[api.GetWindowResponse]:
        """Read what to send to the model: the slots and the newest whole turns that fit.

        With `format`, `window.rendered_json` holds the history fields of that provider's request.
        """
        options = WindowOptions(
            max_messages=max_messages,
            max_turns=max_turns,
            max_tokens=max_tokens,
            max_bytes=max_bytes,
            stride=stride,
            format=format,
            omit_system_message=omit_system_message,
            reasoning=reasoning,
        )
        return Call(api.GetWindowRequest(conversation_id=conversation_id, window_options=options))

    @paged
    def list_messages(
        self,
        conversation_id: str,
        *,
        after_sequence: int = 0,
        newest_first: bool = False,
        format: str = "",
        page_size: int = 0,
        page_token: str = "",
    ) -> Listing[api.ListMessagesResponse, ChatMessage]:
        """Iterate over the raw log. The first of `pages()` also holds the slots."""
        request = api.ListMessagesRequest(
            conversation_id=conversation_id,
            after_sequence=after_sequence,
            newest_first=newest_first,
            format=format,
            page_size=page_size,
            page_token=page_token,
        )
        return Listing(request, lambda page: page.messages)

    @unary
    def update_message(
        self,
        conversation_id: str,
        sequence: int,
        message: ChatMessage,
        *,
        expected_etag: str | None = None,
        request_id: str = "",
    ) -> Call[Conversation]:
        """Edit or redact one message in place. It keeps its sequence and time."""
        request = api.UpdateMessageRequest(
            conversation_id=conversation_id,
            sequence=sequence,
            message=message,
            expected_etag=expected_etag,
            request_id=request_id or _new_id(),
        )
        return Call(request, "conversation")

    @unary
    def replace_messages(
        self,
        conversation_id: str,
        messages: Iterable[ChatMessage],
        *,
        after_sequence: int | None = None,
        owner: str = "",
        expected_etag: str | None = None,
        request_id: str = "",
    ) -> Call[api.ReplaceMessagesResponse]:
        """Replace what follows `after_sequence`, or without it everything, slots included."""
        request = api.ReplaceMessagesRequest(
            conversation_id=conversation_id,
            messages=messages,
            after_sequence=after_sequence,
            owner=owner,
            expected_etag=expected_etag,
            request_id=request_id or _new_id(),
        )
        return Call(request)

    @unary
    def remove_messages(
        self,
        conversation_id: str,
        *,
        oldest: int | None = None,
        newest: int | None = None,
        sequences: Iterable[int] | None = None,
        log: bool | None = None,
        system_message: bool | None = None,
        summary: bool | None = None,
        expected_etag: str | None = None,
        request_id: str = "",
    ) -> Call[api.RemoveMessagesResponse]:
        """Remove the `oldest` or `newest` n messages, some `sequences`, the `log`, or one slot."""
        targets = (oldest, newest, sequences, log, system_message, summary)
        if sum(target is not None for target in targets) > 1:  # A oneof would keep the last.
            raise ValueError(
                "give only one of oldest, newest, sequences, log, system_message and summary"
            )
        request = api.RemoveMessagesRequest(
            conversation_id=conversation_id,
            oldest=oldest,
            newest=newest,
            sequences=None if sequences is None else api.SequenceList(values=sequences),
            log=log,  # type: ignore[arg-type]
            system_message=system_message,  # type: ignore[arg-type]
            summary=summary,  # type: ignore[arg-type]
            expected_etag=expected_etag,
            request_id=request_id or _new_id(),
        )
        return Call(request)

    @unary
    def save_summary(
        self,
        conversation_id: str,
        text: str,
        *,
        through_sequence: int,
        base_etag: str,
        request_id: str = "",
    ) -> Call[Conversation]:
        """Store a summary of the log up to a turn's end, as it was read at `base_etag`."""
        request = api.SaveSummaryRequest(
            conversation_id=conversation_id,
            text=text,
            through_sequence=through_sequence,
            base_etag=base_etag,
            request_id=request_id or _new_id(),
        )
        return Call(request, "conversation")

    @unary
    def get_conversation(self, conversation_id: str) -> Call[Conversation]:
        """Read a conversation's state. An unknown id has an empty `etag`."""
        return Call(api.GetConversationRequest(conversation_id=conversation_id), "conversation")

    @unary
    def update_conversation(
        self,
        conversation_id: str,
        *,
        owner: str = "",
        title: str | None = None,
        set_metadata: Mapping[str, str] | None = None,
        remove_metadata: Iterable[str] = (),
        settings: Settings | None = None,
        expected_etag: str | None = None,
        request_id: str = "",
    ) -> Call[Conversation]:
        """Change what is given, creating the conversation if need be. `settings` replace all."""
        if isinstance(remove_metadata, str):
            raise TypeError("remove_metadata takes a list of keys, not one string")
        request = api.UpdateConversationRequest(
            conversation_id=conversation_id,
            owner=owner,
            title=title,
            set_metadata=set_metadata,
            remove_metadata=remove_metadata,
            settings=settings,
            expected_etag=expected_etag,
            request_id=request_id or _new_id(),
        )
        return Call(request, "conversation")

    @unary
    def delete_conversation(
        self, conversation_id: str, *, expected_etag: str | None = None, request_id: str = ""
    ) -> Call[int]:
        """Delete a conversation with all that it holds. Return the number of its log messages."""
        request = api.DeleteConversationRequest(
            conversation_id=conversation_id,
            expected_etag=expected_etag,
            request_id=request_id or _new_id(),
        )
        return Call(request, "removed_count")

    @unary
    def fork_conversation(
        self,
        conversation_id: str,
        *,
        source_conversation_id: str,
        through_sequence: int | None = None,
        request_id: str = "",
    ) -> Call[Conversation]:
        """Create `conversation_id` as a copy of the source, whole or up to a sequence."""
        request = api.ForkConversationRequest(
            conversation_id=conversation_id,
            source_conversation_id=source_conversation_id,
            through_sequence=through_sequence,
            request_id=request_id or _new_id(),
        )
        return Call(request, "conversation")

    @streamed
    def watch_conversation(
        self, conversation_id: str, *, after_etag: str | None = None, tail: int | None = None
    ) -> Stream[api.WatchConversationResponse]:
        """Iterate over a snapshot and then each change. `Follower` keeps a copy from these events.

        Once begun, the watch outlasts any outage and misses nothing. Closing the iterator or the
        client ends it.
        """
        request = api.WatchConversationRequest(
            conversation_id=conversation_id, after_etag=after_etag, tail=tail
        )
        return Stream(
            request,
            probe=Call(api.GetConversationRequest(conversation_id=conversation_id)),
            resume=lambda event: changed(request, after_etag=event.conversation.etag),
        )

    @paged
    def list_conversations(
        self, *, owner: str = "", page_size: int = 0, page_token: str = ""
    ) -> Listing[api.ListConversationsResponse, Conversation]:
        """Iterate over an owner's conversations, or all, the most recently active first."""
        request = api.ListConversationsRequest(
            owner=owner, page_size=page_size, page_token=page_token
        )
        return Listing(request, lambda page: page.conversations)

    @paged
    def search_messages(
        self,
        query: str,
        *,
        conversation_id: str = "",
        owner: str = "",
        roles: Iterable[Role] = (),
        start_time: datetime | None = None,
        end_time: datetime | None = None,
        page_size: int = 0,
        page_token: str = "",
    ) -> Listing[api.SearchMessagesResponse, api.SearchHit]:
        """Iterate over the messages that hold all words of `query`, the newest first."""
        request = api.SearchMessagesRequest(
            query=query,
            conversation_id=conversation_id,
            owner=owner,
            roles=roles,
            start_time=_timestamp(start_time),
            end_time=_timestamp(end_time),
            page_size=page_size,
            page_token=page_token,
        )
        return Listing(request, lambda page: page.hits)

    @streamed
    def export_owner(self, owner: str = "") -> Stream[api.ExportOwnerResponse]:
        """Iterate over all that an owner has. A long conversation takes several responses.

        If the stream breaks, it raises: start again. Only an end user may leave `owner` out.
        """
        return Stream(
            api.ExportOwnerRequest(owner=owner),
            probe=Call(api.ListConversationsRequest(owner=owner, page_size=1)),
        )

    @unary
    def erase_owner(self, owner: str = "") -> Call[int]:
        """Remove every conversation of an owner, and return how many the last try found.

        Only an end user may leave `owner` out.
        """
        return Call(api.EraseOwnerRequest(owner=owner), "conversation_count")


def _new_id() -> str:
    return uuid.uuid4().hex


def _timestamp(time: datetime | None) -> Timestamp | None:
    if time is None:
        return None
    stamp = Timestamp()
    stamp.FromDatetime(time.astimezone())  # A naive time is local, as everywhere in Python.
    return stamp

"""A local copy of a conversation, kept from the events of a watch."""

from bisect import bisect_left
from dataclasses import dataclass, field

from memorystore.v1.conversation_pb2 import Conversation, Summary
from memorystore.v1.memory_store_pb2 import WatchConversationResponse
from memorystore.v1.message_pb2 import ChatMessage


@dataclass
class Follower:
    """A local copy of a conversation, built by passing each event of a watch to `apply`.

    After an event with `caught_up` set, the copy matches the store as of that event.
    """

    conversation: Conversation = field(default_factory=Conversation)
    system_message: ChatMessage | None = None
    summary: Summary | None = None
    messages: list[ChatMessage] = field(default_factory=list)

    def apply(self, event: WatchConversationResponse) -> None:
        """Update the copy with the next event of `watch_conversation`."""
        self.conversation = event.conversation
        self.system_message = event.system_message if event.HasField("system_message") else None
        self.summary = event.summary if event.HasField("summary") else None
        if event.is_snapshot or not event.conversation.message_count:
            self.messages.clear()
        self.messages.extend(event.messages)
        # Drop the messages that the server has trimmed.
        first = event.conversation.first_sequence
        del self.messages[: bisect_left(self.messages, first, key=lambda kept: kept.sequence)]

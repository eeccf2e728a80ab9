"""The owner check that adapters make when they read a conversation."""

import grpc

from memorystore.errors import FailedPreconditionError
from memorystore.v1.conversation_pb2 import Conversation


def check_owner(conversation: Conversation, owner: str) -> None:
    """Raise if the conversation belongs to someone other than `owner`.

    The server makes this check on a write, but lets a service read any owner's conversation.
    Without the check on reads, a wrong conversation id would show the model another user's history.
    """
    if owner and conversation.owner not in ("", owner):
        raise FailedPreconditionError(
            "OWNER_MISMATCH: the conversation belongs to another owner",
            grpc.StatusCode.FAILED_PRECONDITION,
            "OWNER_MISMATCH",
        )

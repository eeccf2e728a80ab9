"""The check that the server makes on a write, made on an adapter's reads too."""

import grpc

from memorystore.errors import FailedPreconditionError
from memorystore.v1.conversation_pb2 import Conversation


def check_owner(conversation: Conversation, owner: str) -> None:
    """A service may read any owner's conversation, so a wrong id would leak one to the model."""
    if owner and conversation.owner not in ("", owner):
        raise FailedPreconditionError(
            "OWNER_MISMATCH: the conversation belongs to another owner",
            grpc.StatusCode.FAILED_PRECONDITION,
            "OWNER_MISMATCH",
        )

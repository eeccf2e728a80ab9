"""The Python client of MemoryStore, a conversation store that AI agents share.

Errors are in `memorystore.errors`, and the API's other messages in `memorystore.v1`.
"""

from memorystore._async_client import AsyncClient
from memorystore._client import Client
from memorystore._follower import Follower
from memorystore._messages import assistant, developer, native, system, text_of, tool_result, user
from memorystore._pagers import AsyncPager, Pager
from memorystore._version import __version__
from memorystore.errors import MemoryStoreError
from memorystore.v1.conversation_pb2 import Conversation, Overflow, Settings
from memorystore.v1.message_pb2 import (
    ChatMessage,
    Media,
    Part,
    Reasoning,
    Role,
    ToolCall,
    ToolResult,
)
from memorystore.v1.state_pb2 import StateChange, StateEntry
from memorystore.v1.window_pb2 import ContextWindow, ReasoningFilter, WindowOptions

__all__ = [
    "AsyncClient",
    "AsyncPager",
    "ChatMessage",
    "Client",
    "ContextWindow",
    "Conversation",
    "Follower",
    "Media",
    "MemoryStoreError",
    "Overflow",
    "Pager",
    "Part",
    "Reasoning",
    "ReasoningFilter",
    "Role",
    "Settings",
    "StateChange",
    "StateEntry",
    "ToolCall",
    "ToolResult",
    "WindowOptions",
    "__version__",
    "assistant",
    "developer",
    "native",
    "system",
    "text_of",
    "tool_result",
    "user",
]

"""A LangChain agent middleware that keeps the conversation in MemoryStore."""

import asyncio
import hashlib
import uuid
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NotRequired, TypedDict

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Overwrite

from memorystore import ChatMessage, Client, Role, WindowOptions
from memorystore.adapters._langchain_read import ID_PREFIX, from_window
from memorystore.adapters._langchain_write import to_stored
from memorystore.adapters._owner import check_owner

__all__ = ["MemoryStoreMiddleware"]

_FromRuntime = str | Callable[[Runtime[Any]], str]
_Update = dict[str, Any]


class _Progress(TypedDict):
    """What the middleware has done so far. It is kept in the agent's state, and checkpointed.

    Attributes:
        run: A random id of this run, from which request ids are derived.
        loaded: Whether this run has loaded the conversation's window.
        stored_ids: The ids of the messages that the agent had at the last write. Only messages
            that come after these are new.
    """

    run: str
    loaded: bool
    stored_ids: list[str | None]


class _State(AgentState[Any]):
    """The agent's state, with a private key for this middleware."""

    memorystore: NotRequired[Annotated[_Progress, PrivateStateAttr]]


class MemoryStoreMiddleware(AgentMiddleware[_State, Any]):
    """Starts each run from the conversation's window, and appends what the run adds.

    New messages are stored before each model call and at the run's end. If other middleware edits,
    drops or summarises a message after that, the model sees the change but the store does not. So
    list this middleware after any that redacts, and before any that summarises or trims.
    """

    state_schema = _State

    def __init__(
        self,
        client: Client | None = None,
        *,
        conversation_id: _FromRuntime | None = None,
        owner: _FromRuntime = "",
        window_options: WindowOptions | None = None,
    ) -> None:
        """
        Args:
            client: By default one is made from the environment. Async runs call it in a thread.
            conversation_id: An id, or a function from the runtime to one. By default the run's
                `thread_id`.
            owner: Whose conversation it is, or a function from the runtime to that.
            window_options: How much history a run starts with. By default, as many messages as the
                conversation's capacity.
        """
        self._client = client or Client()
        self._conversation_id = _thread_id if conversation_id is None else conversation_id
        self._owner = owner
        self._window_options = window_options or WindowOptions()

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return {"memorystore": _new_run(state)}

    def before_model(self, state: _State, runtime: Runtime[Any]) -> _Update:
        progress = state.get("memorystore") or _new_run(state)
        return self._store(state["messages"], progress, runtime, load=not progress["loaded"])

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        # Other middleware can jump to the end of the run, so the two hooks above may not have run.
        progress = state.get("memorystore") or _new_run(state)
        return self._store(state["messages"], progress, runtime, load=False)

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return self.before_agent(state, runtime)

    async def abefore_model(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return await asyncio.to_thread(self.before_model, state, runtime)

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return await asyncio.to_thread(self.after_agent, state, runtime)

    def _store(
        self,
        messages: Sequence[BaseMessage],
        progress: _Progress,
        runtime: Runtime[Any],
        *,
        load: bool,
    ) -> _Update:
        """Append the new messages. With `load`, replace the agent's messages with the window."""
        conversation_id = _resolve(self._conversation_id, runtime)
        owner = _resolve(self._owner, runtime)
        new = _after_last_stored(messages, set(progress["stored_ids"]))
        if not progress["stored_ids"]:
            new = self._without_replayed_history(conversation_id, new)
        new = [message for message in new if not _is_langchain_summary(message)]
        batch = [to_stored(message) for message in new]
        has_system_message = (
            bool(new) and new[0] is messages[0] and isinstance(new[0], SystemMessage)
        )
        if has_system_message:
            batch[0].role = Role.ROLE_SYSTEM

        update: _Update = {}
        if batch or load:
            response = self._client.append_messages(
                conversation_id,
                batch,
                owner=owner,
                window_options=self._window_options if load else None,
                request_id=_request_id(progress["run"], batch) if batch else "",
            )
            check_owner(response.conversation, owner)
        if load:
            keep_system_message = has_system_message and self._window_options.omit_system_message
            messages = [*(new[:1] if keep_system_message else ()), *from_window(response.window)]
            # Without Overwrite, `stream_mode="messages"` would emit the history as new output.
            update["messages"] = Overwrite(messages)
        update["memorystore"] = _Progress(
            run=progress["run"],
            loaded=progress["loaded"] or load,
            stored_ids=[message.id for message in messages],
        )
        return update

    def _without_replayed_history(
        self, conversation_id: str, messages: Sequence[BaseMessage]
    ) -> Sequence[BaseMessage]:
        """Drop the leading messages that the conversation already holds.

        Callers without a checkpointer often pass the previous run's messages back in. Such input
        includes a model's response, so the log is searched only if there is one.
        """
        if any(isinstance(message, AIMessage) for message in messages):
            ids = {message.id for message in messages}
            for stored in self._client.list_messages(conversation_id, newest_first=True):
                if stored.id in ids:
                    return _after_last_stored(messages, {stored.id})
        return messages


def _new_run(state: _State) -> _Progress:
    checkpointed = state.get("memorystore")
    stored_ids = checkpointed["stored_ids"] if checkpointed else []
    return _Progress(run=uuid.uuid4().hex, loaded=False, stored_ids=stored_ids)


def _after_last_stored(
    messages: Sequence[BaseMessage], stored_ids: set[str | None]
) -> Sequence[BaseMessage]:
    """Return the messages that follow the last one that is already stored.

    An unknown message before that point was put into the history by other middleware. It is not
    part of the new turn, so it is not stored.
    """
    for position in reversed(range(len(messages))):
        message_id = messages[position].id or ""
        if message_id in stored_ids or message_id.startswith(ID_PREFIX):
            return messages[position + 1 :]
    return messages


def _is_langchain_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"


def _request_id(run: str, batch: list[ChatMessage]) -> str:
    """Derive a request id from the run and the messages.

    LangGraph repeats a step whose checkpoint was never written. The repeated step gets the same id,
    so the server treats its append as a retry and does not store the messages twice.
    """
    digest = hashlib.sha256(run.encode())
    for message in batch:
        digest.update(message.SerializeToString(deterministic=True))
    return digest.hexdigest()


def _resolve(value: _FromRuntime, runtime: Runtime[Any]) -> str:
    return value(runtime) if callable(value) else value


def _thread_id(_: Runtime[Any]) -> str:
    thread_id = get_config().get("configurable", {}).get("thread_id")
    if thread_id is None:
        raise ValueError(
            "MemoryStoreMiddleware needs a conversation: give it conversation_id, or invoke the "
            'agent with config={"configurable": {"thread_id": ...}}'
        )
    return str(thread_id)

"""Checks the calls that a paused run waits on against the log."""

from dataclasses import replace

from pydantic_ai import DeferredToolRequests

from memorystore import AsyncClient


async def still_waiting(
    client: AsyncClient, conversation_id: str, requests: DeferredToolRequests
) -> DeferredToolRequests | None:
    """Return the requests without those whose call has left the log, or has a result there."""
    sought = {call.tool_call_id: call.tool_name for call in (*requests.calls, *requests.approvals)}
    gone: set[str] = set()
    async for message in client.list_messages(conversation_id, newest_first=True, page_size=100):
        for part in message.parts:
            if part.HasField("tool_result") and part.tool_result.call_id in sought:
                gone.add(part.tool_result.call_id)
                del sought[part.tool_result.call_id]
            elif part.tool_call.id:
                sought.pop(part.tool_call.id, None)
            elif part.HasField("tool_call"):  # Another framework's call may have only a name.
                sought = {key: name for key, name in sought.items() if name != part.tool_call.name}
        if not sought:
            break
    gone.update(sought)
    if not gone:
        return requests
    waiting = replace(
        requests,
        calls=[call for call in requests.calls if call.tool_call_id not in gone],
        approvals=[call for call in requests.approvals if call.tool_call_id not in gone],
        metadata={key: value for key, value in requests.metadata.items() if key not in gone},
    )
    return waiting if waiting.calls or waiting.approvals else None

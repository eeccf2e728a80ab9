"""Joins the results of a tool that reported while it was running, for providers that take one.

Anthropic lets a call have several results: any number that say that the tool is still running, and
then a final one. For the other providers they become one result, with all of their content.
"""

from memorystore.v1.message_pb2 import ChatMessage, Part
from memorystore.v1.window_pb2 import NOTE_CODE_RESULT_MOVED, NOTE_CODE_STAND_IN_RESULT, Note
from memorystore_server.formats import estimate_tokens
from memorystore_server.formats.pairing import OpenCalls
from memorystore_server.model.admission import flags_of
from memorystore_server.model.rows import HAS_CALLS, HAS_RESULTS, IS_ASSISTANT, Entry

STILL_RUNNING = "No final result yet: this call is still running."

# The results of one call, oldest first, each with the index of its entry.
_Results = list[tuple[int, Part]]


def join_running_results(entries: list[Entry]) -> tuple[list[Entry], list[Note]]:
    """Move each call's earlier results into its last one. An entry left empty has no body."""
    messages = {
        at: entry.message()
        for at, entry in enumerate(entries)
        if entry.flags & (HAS_CALLS | HAS_RESULTS)
    }
    open_calls, response = OpenCalls[_Results](), 0
    results_by_call: list[_Results] = []
    for at, entry in enumerate(entries):
        response += not entry.flags & IS_ASSISTANT
        for part in messages[at].parts if at in messages else ():
            if part.HasField("tool_result"):
                if (results := open_calls.answer(part.tool_result)) is not None:
                    results.append((at, part))
            elif part.HasField("tool_call") and entry.flags & HAS_CALLS:
                results_by_call.append([])
                open_calls.add(part.tool_call, response, results_by_call[-1])

    notes, changed = [], set[int]()
    for results in results_by_call:
        if not (results and results[0][1].tool_result.is_running):
            continue
        changed.update(at for at, _ in results)
        content = [inner for _, part in results for inner in part.tool_result.parts]
        last_at, last = results[-1]
        if last.tool_result.is_running:
            content.append(Part(text=STILL_RUNNING))
            text = "a result says in its text that its tool is still running"
            notes.append(
                Note(code=NOTE_CODE_STAND_IN_RESULT, sequence=entries[last_at].sequence, text=text)
            )
        joined = Part()
        joined.CopyFrom(last)
        del joined.tool_result.parts[:]
        joined.tool_result.parts.extend(content)
        last.CopyFrom(joined)
        for at, part in results[:-1]:
            part.Clear()
            text = "a running tool's result was joined with its later ones"
            notes.append(
                Note(code=NOTE_CODE_RESULT_MOVED, sequence=entries[at].sequence, text=text)
            )

    entries = entries.copy()
    for at in changed:
        entries[at] = _rewritten(entries[at], messages[at])
    return entries, notes


def _rewritten(entry: Entry, message: ChatMessage) -> Entry:
    """Return the entry of a message whose results were changed or cleared."""
    for at in reversed(range(len(message.parts))):
        if not message.parts[at].ByteSize():
            del message.parts[at]
    if not message.parts:
        return entry._replace(flags=entry.flags & IS_ASSISTANT, tokens=0, body=b"")
    # These two describe the message as it was stored.
    message.ClearField("native")
    message.ClearField("token_count")
    return entry._replace(
        flags=flags_of(message), tokens=estimate_tokens(message), body=message.SerializeToString()
    )

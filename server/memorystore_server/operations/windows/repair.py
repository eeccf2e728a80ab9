"""Repairing a window so that each tool call is directly followed by its result.

Providers refuse any other order, but a log can hold one: a user types while a tool is running, or
an agent crashes before it stores a result. With U for a user message, C1 for a call and R1 for its
result, the repairs are:

    log          window
    C1 U R1      C1 R1 U      The result is moved.
    C1 U         C1 R1 U      A stand-in result says that the call may still be running.
    U R1         U            A result whose call is not in the window is left out.
    U C1         U C1         A call at the very end stays open, for the agent to answer.

Each repair adds a note to the window. The log itself is never changed.
"""

from dataclasses import dataclass, field

from memorystore.v1.message_pb2 import ROLE_TOOL, ChatMessage, Part, ToolCall, ToolResult
from memorystore.v1.window_pb2 import (
    NOTE_CODE_RESULT_LEFT_OUT,
    NOTE_CODE_RESULT_MOVED,
    NOTE_CODE_STAND_IN_RESULT,
    ContextWindow,
    Note,
)
from memorystore_server.formats import estimate_tokens
from memorystore_server.formats.pairing import OpenCalls
from memorystore_server.model.rows import HAS_CALLS, HAS_RESULTS, IS_ASSISTANT, Entry

NO_RESULT_YET = "No result yet: this call may still be running."

_NOTE_TEXTS = {
    NOTE_CODE_RESULT_MOVED: "a result was moved to directly after its call",
    NOTE_CODE_RESULT_LEFT_OUT: "a result was left out, because its call is not in the window",
    NOTE_CODE_STAND_IN_RESULT: "a call without a result got a stand-in",
}


def repair(entries: list[Entry], window: ContextWindow) -> tuple[int, int]:
    """Add the entries to a window. Return the tokens added, and how many entries are shown."""
    if (added := _add_if_sound(entries, window)) is not None:
        return added
    window.ClearField("messages")
    repaired = [entry for entry in _Repair(window).run(entries) if entry.body]
    for entry in repaired:
        window.messages.add().MergeFromString(entry.body)
    shown = {entry.sequence for entry in repaired} - {0}  # A stand-in has the sequence 0.
    return sum(entry.tokens for entry in repaired), len(shown)


def _add_if_sound(entries: list[Entry], window: ContextWindow) -> tuple[int, int] | None:
    """The fast path of `repair`: add entries as they are, or return None if any may need repair.

    The entries are sound if each call has an id of its own, and all the calls of a response are
    answered directly after that response.
    """
    add, tokens, previous_flags = window.messages.add, 0, 0
    waiting: set[str] = set()
    for _, flags, cost, _, _, body in entries:
        if not body:
            return None
        message = add()
        message.MergeFromString(body)
        tokens += cost
        if flags & HAS_RESULTS:
            for part in message.parts[:]:
                if flags & IS_ASSISTANT or (id := part.tool_result.call_id) not in waiting:
                    return None
                waiting.remove(id)
        elif waiting and not flags & previous_flags & IS_ASSISTANT:
            return None
        elif flags & HAS_CALLS:
            for part in message.parts[:]:
                if part.HasField("tool_call"):
                    if not (id := part.tool_call.id) or id in waiting:
                        return None
                    waiting.add(id)
        previous_flags = flags
    return None if waiting else (tokens, len(entries))


@dataclass(eq=False)
class _Step:
    """One model response and what follows it, in the order in which the window will show them."""

    response: list[Entry] = field(default_factory=list)
    results: list[Entry] = field(default_factory=list)
    # What comes after the results and before the next response.
    rest: list[Entry] = field(default_factory=list)

    def add_results(self, entry: Entry) -> None:
        # `rest` may begin with a user message that holds results and then text. Several calls can
        # share an id, and are then paired with results by order. So that message is split, and its
        # results stay ahead of the later ones that are added here.
        if self.rest and self.rest[0].flags & HAS_RESULTS:
            mixed, message = self.rest[0], self.rest[0].message()
            results = [part for part in message.parts if part.HasField("tool_result")]
            self.results.append(_piece(mixed, message, results, ROLE_TOOL))
            self.rest[0] = _piece(mixed, message, message.parts[len(results) :], message.role)
        self.results.append(entry)


class _Repair:
    """The slow path of `repair`. It sorts entries into steps, and each result into its call's."""

    def __init__(self, window: ContextWindow) -> None:
        self._window = window
        self._steps = [_Step()]
        # Each open call is remembered with its step and its message's sequence.
        self._calls = OpenCalls[tuple[_Step, int, ToolCall]]()

    def run(self, entries: list[Entry]) -> list[Entry]:
        steps, previous_flags = self._steps, 0
        for entry in entries:
            if entry.flags & IS_ASSISTANT and not previous_flags & IS_ASSISTANT:
                steps.append(_Step())
            previous_flags = entry.flags
            if entry.flags & (HAS_CALLS | HAS_RESULTS):
                self._pair(entry)
            elif entry.body:
                self._keep_in_place(entry)
        self._stand_in()
        return [entry for step in steps for entry in (*step.response, *step.results, *step.rest)]

    def _keep_in_place(self, entry: Entry) -> None:
        step = self._steps[-1]
        (step.response if entry.flags & IS_ASSISTANT else step.rest).append(entry)

    def _pair(self, entry: Entry) -> None:
        """Record a message's calls, and put each of its results into the step of its call."""
        message, current = entry.message(), self._steps[-1]
        # The message's results, by the step that called for them. None holds those with no call.
        results: dict[_Step | None, list[Part]] = {}
        others: list[Part] = []
        is_in_order = not entry.flags & IS_ASSISTANT
        for part in message.parts:
            if part.HasField("tool_result"):
                call = self._calls.answer(part.tool_result)
                results.setdefault(call[0] if call else None, []).append(part)
                is_in_order = is_in_order and not others
            else:
                others.append(part)
                if entry.flags & HAS_CALLS and part.HasField("tool_call"):
                    tag = current, entry.sequence, part.tool_call
                    self._calls.add(part.tool_call, len(self._steps), tag)

        is_in_place = is_in_order and not current.rest
        if not results or (others and is_in_place and list(results) == [current]):
            self._keep_in_place(entry)
            return
        for step, parts in results.items():
            if step is None:
                self._note(NOTE_CODE_RESULT_LEFT_OUT, entry.sequence)
                continue
            if step is not current or not is_in_place:
                self._note(NOTE_CODE_RESULT_MOVED, entry.sequence)
            if len(parts) == len(message.parts) and not entry.flags & IS_ASSISTANT:
                step.add_results(entry)
            else:
                step.add_results(_piece(entry, message, parts, ROLE_TOOL))
        if others:
            self._keep_in_place(_piece(entry, message, others, message.role))

    def _stand_in(self) -> None:
        """Report each unanswered call, and give it a stand-in result if anything follows it."""
        newest = next((s for s in reversed(self._steps) if s.response or s.rest), None)
        for step, sequence, call in self._calls.unanswered():
            self._window.pending_tool_call_ids.append(call.id)
            if step.rest or step is not newest:
                self._note(NOTE_CODE_STAND_IN_RESULT, sequence)
                result = ToolResult(
                    call_id=call.id, name=call.name, parts=[Part(text=NO_RESULT_YET)]
                )
                message = ChatMessage(role=ROLE_TOOL, parts=[Part(tool_result=result)])
                step.add_results(_entry(message, HAS_RESULTS))

    def _note(self, code: int, sequence: int) -> None:
        note = Note(code=code, sequence=sequence, text=_NOTE_TEXTS[code])  # type: ignore[arg-type,index]
        self._window.notes.append(note)


def _piece(entry: Entry, whole: ChatMessage, parts: list[Part], role: int) -> Entry:
    """Return some parts of a message as a message of their own.

    `native` and `token_count` describe the whole message, so the piece has neither.
    """
    piece = ChatMessage(
        sequence=whole.sequence,
        id=whole.id,
        role=role,  # type: ignore[arg-type]
        parts=parts,
        name=whole.name,
        metadata=whole.metadata,
        create_time=whole.create_time,
    )
    has_results = HAS_RESULTS if parts[0].HasField("tool_result") else 0
    return _entry(piece, entry.flags & ~HAS_RESULTS | has_results)


def _entry(message: ChatMessage, flags: int) -> Entry:
    body = message.SerializeToString()
    return Entry(message.sequence, flags, estimate_tokens(message), 0, 0, body)

"""Keeps one conversation and the state of a LangChain agent in step."""

import logging
import uuid
from collections.abc import Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from memorystore import Client, ContextWindow, WindowOptions, errors
from memorystore._text import well_formed
from memorystore.adapters._langchain_checkpoints import Checkpoints
from memorystore.adapters._langchain_progress import (
    SLOT,
    Held,
    Progress,
    creation_time,
    differences,
    digest,
    digests,
    has_outlived,
    hold,
    last_write,
    new_progress,
)
from memorystore.adapters._langchain_read import ID_PREFIX, from_window, without
from memorystore.adapters._langchain_replay import replayed_count
from memorystore.adapters._langchain_retries import Attempt
from memorystore.adapters._langchain_rewrite import SLOT_ID, Plan, Wanted, plan_rewrite
from memorystore.adapters._langchain_write import to_stored, to_system_message, writer_of
from memorystore.adapters._owner import check_owner
from memorystore.v1.conversation_pb2 import Conversation
from memorystore.v1.memory_store_pb2 import AppendMessagesResponse

logger = logging.getLogger("memorystore")

# The most sequences in one call of RemoveMessages, well within a server's default limit.
_REMOVAL_BATCH = 1000


class _ConversationGoneError(Exception):
    """The conversation that the run has seen was erased, deleted or has expired."""


class Sync:
    """The work of one hook of the middleware.

    Attributes:
        messages: The agent's messages. `write` may replace them with the window.
        progress: What the hook must save in the agent's state.
        is_settled: Whether this invocation is known to be on the thread's newest branch, and has
            looked for the caller's changes. An invocation can start at any hook, as when it resumes
            after an interrupt. Once it is under way, only middleware can change the messages.
    """

    progress: Progress

    def __init__(
        self,
        client: Client,
        conversation_id: str,
        owner: str,
        checkpoints: Checkpoints,
        messages: Sequence[BaseMessage],
    ) -> None:
        self._client = client
        self._conversation_id = conversation_id
        self._owner = owner
        self._checkpoints = checkpoints
        self.messages = list(messages)
        self.is_settled = False

    def begin(self, saved: Mapping[str, Any] | None) -> None:
        """Start a run, from the progress that the thread's last run has left, if any."""
        conversation = self._read_conversation()
        fresh = new_progress(conversation, self._conversation_id)
        self.progress = self._restored(saved, fresh)
        self._note_callers_changes()
        last = self.progress
        is_same = last["conversation_id"] == self._conversation_id
        if not is_same or last["gone"] or has_outlived(last, conversation):
            self._start_afresh(fresh, is_erased=is_same)
            return
        self.progress = last | {"touched": {}, "loaded": False, "finished": False}
        if last["etag"] != conversation.etag:
            self._note_going_back()
            # A run that broke off may have made a write that its checkpoint does not know of.
            if self.progress["went_back"] or not last["finished"]:
                return
        # Only others have written since, so there is nothing to undo, and no need to read the log.
        self._see(conversation)
        self.is_settled = True

    def go_on(self, saved: Mapping[str, Any] | None, *, is_settled: bool) -> None:
        """Continue the run that is in progress. Other middleware may have skipped its start."""
        if not saved or saved.get("finished"):
            self.begin(saved)
        elif "writer" not in saved:
            self.begin(saved)
            self.progress["loaded"] = saved["loaded"]
            if saved["loaded"] and not self.progress["created"]:
                self._give_up()
        else:
            self.progress = cast(Progress, dict(saved))
            self.is_settled = is_settled
            if not is_settled:
                self._note_callers_changes()

    def take_over(self, failed: Attempt) -> None:
        """Make this run a branch of a failed one, so it keeps that input and drops those steps."""
        if failed.created not in (0, self.progress["created"]):
            self._give_up()
            return
        self.progress |= {"writer": failed.writer, "through": failed.start, "etag": ""}
        self.progress["went_back"] = True
        self.messages = [
            message.model_copy(update={"id": message_id})
            for message, message_id in zip(self.messages, failed.input_ids, strict=True)
        ]
        self.is_settled = False

    def forget_writes(self) -> None:
        """Have this run store its messages again, because another run has taken it over."""
        own = [each["id"] for each in self.progress["held"] if _is_own(each)]
        held = [each for each in self.progress["held"] if each["id"] not in own]
        self.progress |= {"writer": uuid.uuid4().hex, "held": held, "changed": own}

    def write(self, window_options: WindowOptions | None) -> bool:
        """Store what is new or changed. With `window_options`, also load the window.

        Return whether the window has replaced `messages`.
        """
        window = None
        try:
            if not self.progress["gone"]:
                window = self._store(window_options)
        except _ConversationGoneError:
            self._give_up()
        except errors.NotFoundError as error:
            if error.reason != "CONVERSATION_NOT_FOUND":
                raise
            self._give_up()
        held = self._held()
        self.progress["held"] = [
            hold(m, known["sequences"], is_own=known["is_own"])
            if (known := held.get(m.id or ""))
            else hold(m)
            for m in self.messages
        ]
        if window is not None and window_options is not None:
            self._load(window, keeps_system_messages=window_options.omit_system_message)
        self.progress["changed"], self.progress["removed"] = [], []
        self.progress["went_back"] = False
        self.progress["synced_at"] = self._checkpoints.current_id
        self.is_settled = True
        return window is not None

    # The start of a run

    def _restored(self, saved: Mapping[str, Any] | None, fresh: Progress) -> Progress:
        if saved and "writer" in saved:
            return cast(Progress, dict(saved))
        if saved:
            # The first release kept only ids, and did not mark its messages in the store. They
            # count as another agent's. An empty digest has the checkpoints asked about them.
            ids = [key for key in saved["stored_ids"] if key]
            held = [Held(id=key, digest="", sequences=[], is_own=False) for key in ids]
            return fresh | {"held": held, "synced_at": last_write(saved)}
        newest = self._checkpoints.newest_progress()
        if (
            newest
            and all(newest[key] == fresh[key] for key in ("conversation_id", "created"))
            and self._checkpoints.were_chosen("")
        ):
            # The caller has gone back to a checkpoint from before the thread's first write.
            start = newest["start"]
            return fresh | {
                "writer": newest["writer"],
                "start": start,
                "through": start,
                "etag": "",
            }
        return fresh

    def _start_afresh(self, fresh: Progress, *, is_erased: bool) -> None:
        """Leave behind all that the thread holds of another conversation, or of an erased one."""
        last, new = self.progress, self._after_last_held()
        self.progress = fresh
        fresh["held"] = [each | {"sequences": [], "is_own": False} for each in last["held"]]
        fresh["changed"] = last["changed"]
        self.is_settled = True
        if is_erased and not last["finished"]:
            # The run that saw the erased conversation may have left a response that is not stored.
            steps = list(takewhile(lambda m: isinstance(m, AIMessage | ToolMessage), new))
            self.progress["held"] += map(hold, steps)
            if len(steps) == len(new) and not last["changed"]:
                self._give_up()  # With no new input, this is a retry of that run.

    def _note_going_back(self) -> None:
        progress, checkpoints = self.progress, self._checkpoints
        if not progress["went_back"] and checkpoints.other_branches(progress):
            progress["went_back"] = checkpoints.were_chosen(progress["synced_at"])

    def _note_callers_changes(self) -> None:
        progress = self.progress
        before = {each["id"]: each["digest"] for each in progress["held"]}
        appended = {message.id for message in self._after_last_held()}
        if before and differences(before, digests(self.messages)) - appended:
            changed, removed = self._checkpoints.changed_by_caller(
                progress["synced_at"], self.messages
            )
            progress["removed"] = sorted(removed | set(progress["removed"]))
            progress["changed"] = sorted((changed | set(progress["changed"])) - appended)

    # What to store

    def _store(self, window_options: WindowOptions | None) -> ContextWindow | None:
        progress, held = self.progress, self._held()
        now = {message.id or "": message for message in self.messages}
        changed = set(progress["changed"])
        removed = [held[key] for key in progress["removed"] if key in held and key not in now]
        edited = {
            key for key in changed & held.keys() & now.keys() if _differs(now[key], held[key])
        }
        self._hide(removed)

        new = self._new_messages(changed, edited)
        opening = self._opening(new)
        new = [message for message in new if not any(message is each for each in opening)]
        has_new_opening = any(m.id not in held or m.id in edited for m in opening)
        sets_slot = has_new_opening or any(_is_own(each, in_slot=True) for each in removed)
        rewrites = sets_slot and not opening
        rewrites |= any(_is_own(held[key]) for key in changed & held.keys())
        rewrites |= any(message.id in changed - held.keys() for message in new)

        if not rewrites:
            additions = {m.id or "": to_stored(m, progress["writer"]) for m in new}
            plan = Plan(additions=additions)
            if self.is_settled and not (additions or sets_slot or window_options is not None):
                return None
            try:
                return self._apply(
                    plan, opening if sets_slot else [], window_options, is_sure=False
                )
            except errors.AbortedError:
                if self.is_settled:
                    self._check_not_gone()
                    return self._apply(plan, opening if sets_slot else [], window_options)

        elsewhere = None
        if not self.is_settled:
            self._note_going_back()
        if progress["went_back"]:
            branches = self._checkpoints.other_branches(progress)
            elsewhere = {key: at for other in branches for key, at in other["touched"].items()}
        wanted = self._wanted(new, edited)
        gone = [(well_formed(e["id"]), e["sequences"][0]) for e in removed if _is_own(e)]
        self._check_not_gone()
        plan = plan_rewrite(self._client, progress, wanted, gone, elsewhere)
        sets_slot |= plan.owns_slot and SLOT_ID in (elsewhere or {})
        if sets_slot and not opening and plan.owns_slot:
            self._client.remove_messages(self._conversation_id, system_message=True)
            plan.touched[SLOT_ID] = SLOT
        sets_slot |= SLOT_ID in (elsewhere or {}) and not plan.has_slot
        return self._apply(plan, opening if sets_slot else [], window_options)

    def _new_messages(self, changed: set[str], edited: set[str]) -> list[BaseMessage]:
        """Return the messages that the conversation does not hold, in the order to store them."""
        progress, held = self.progress, self._held()
        appended = self._after_last_held()
        if not progress["loaded"]:
            writer, through = progress["writer"], progress["through"]
            count = replayed_count(self._client, self._conversation_id, appended, writer, through)
            appended = appended[count:]
        new = []
        for message in self.messages:
            known = held.get(message.id or "")
            if not known and message.id in changed:
                new.append(message)
            elif known and message.id in edited and not known["is_own"]:
                # Another agent's message is never overwritten. Two threads may also have given the
                # same id to different inputs, so a person's words are stored as a new message.
                if isinstance(message, HumanMessage):
                    new.append(message)
                elif known["sequences"] != [SLOT]:
                    logger.warning(
                        "An edit was not stored, because this thread did not write that message "
                        "of conversation %r. To change it, call update_message.",
                        self._conversation_id,
                    )
        return [message for message in (*new, *appended) if not _is_langchain_summary(message)]

    def _opening(self, new: list[BaseMessage]) -> list[BaseMessage]:
        """Return the system messages at the start of the state that belong in the slot."""
        held, new_ids = self._held(), {message.id for message in new}

        def belongs(message: BaseMessage) -> bool:
            if known := held.get(message.id or ""):
                return known["sequences"] == [SLOT]
            # A caller without a checkpointer may put system messages before the history.
            is_input = not held and not (message.id or "").startswith(ID_PREFIX)
            return is_input or message.id in new_ids

        leading = takewhile(lambda message: isinstance(message, SystemMessage), self.messages)
        return [message for message in leading if belongs(message)]

    def _wanted(self, new: list[BaseMessage], edited: set[str]) -> list[Wanted]:
        held, new_ids, wanted = self._held(), {message.id for message in new}, []
        copies: list[Wanted] = []
        for message in self.messages:
            key = message.id or ""
            known = held.get(key)
            if known and _is_own(known):
                stored = to_stored(message, self.progress["writer"])
                wanted.append(Wanted(key, stored, known["sequences"][0], key in edited))
            elif key in new_ids:
                each = Wanted(key, to_stored(message, self.progress["writer"]))
                (copies if known else wanted).append(each)
        # The edited copy of another agent's message comes after the thread's stored messages.
        end = len(list(dropwhile(lambda each: each.sequence is None, reversed(wanted))))
        return [*wanted[:end], *copies, *wanted[end:]]

    def _hide(self, removed: list[Held]) -> None:
        """Keep what the caller removed out of this thread's windows, if it stays in the log."""
        progress = self.progress
        others = {at for each in removed if not each["is_own"] for at in each["sequences"]}
        progress["hidden"] = sorted((others | set(progress["hidden"])) - {SLOT})
        ids = {each["id"] for each in removed}
        if removed and all(e["id"] in ids or e["sequences"] == [SLOT] for e in progress["held"]):
            # The thread was emptied, so what is older than its window must not come into view.
            last = max((at for each in removed for at in each["sequences"]), default=0)
            progress["hidden_through"] = max(progress["hidden_through"], last)
            progress["hidden"] = [at for at in progress["hidden"] if at > last]

    # Calls to the server

    def _apply(
        self,
        plan: Plan,
        opening: list[BaseMessage],
        window_options: WindowOptions | None,
        *,
        is_sure: bool = True,
    ) -> ContextWindow | None:
        """Make a plan's writes. Unless `is_sure`, the conversation must be as it was last seen."""
        client, progress = self._client, self.progress
        self._remove(plan.removals)
        for sequence, message in plan.edits.items():
            try:
                client.update_message(self._conversation_id, sequence, message)
            except errors.NotFoundError:
                self._check_not_gone()
                raise
        batch = list(plan.additions.values())
        if opening:
            batch.insert(0, to_system_message(opening, progress["writer"]))

        def append(messages: list[Any], options: WindowOptions | None) -> AppendMessagesResponse:
            response = client.append_messages(
                self._conversation_id,
                messages,
                owner=self._owner,
                must_exist=bool(progress["created"]),
                expected_etag=None if is_sure else progress["etag"],
                window_options=options,
            )
            # The window is read after the write, and an erasure can come between the two.
            conversation = response.conversation
            if has_outlived(progress, conversation) or (messages and not conversation.etag):
                raise _ConversationGoneError
            check_owner(conversation, self._owner)
            self._see(conversation)
            return response

        response = append(batch, None if plan.originals else window_options)
        sequences = plan.sequences | dict(zip(plan.additions, response.sequences, strict=True))
        if plan.originals:
            self._remove(plan.originals)
            response = append([], window_options)

        sequences |= {message.id or "": SLOT for message in opening}
        placed = [Held(id=k, digest="", sequences=[at], is_own=True) for k, at in sequences.items()]
        progress["held"] = [*progress["held"], *placed]
        progress["touched"] = (
            progress["touched"] | plan.touched | ({SLOT_ID: SLOT} if opening else {})
        )
        return None if window_options is None else response.window

    def _remove(self, sequences: list[int]) -> None:
        for start in range(0, len(sequences), _REMOVAL_BATCH):
            batch = sequences[start : start + _REMOVAL_BATCH]
            self._client.remove_messages(self._conversation_id, sequences=batch)

    def _read_conversation(self) -> Conversation:
        conversation = self._client.get_conversation(self._conversation_id)
        check_owner(conversation, self._owner)
        return conversation

    def _check_not_gone(self) -> None:
        if has_outlived(self.progress, self._read_conversation()):
            raise _ConversationGoneError

    def _see(self, conversation: Conversation) -> None:
        progress = self.progress
        progress["created"], progress["etag"] = creation_time(conversation), conversation.etag
        progress["through"] = max(progress["through"], conversation.last_sequence)

    def _give_up(self) -> None:
        # After an error, `with_retry()` would store the input again as a new conversation.
        logger.warning(
            "Conversation %r was erased, deleted or has expired during a run. The rest of that "
            "run is not stored.",
            self._conversation_id,
        )
        self.progress["gone"] = True

    # The agent's state

    def _load(self, window: ContextWindow, *, keeps_system_messages: bool) -> None:
        progress = self.progress
        own = {each["sequences"][0]: each["id"] for each in progress["held"] if _is_own(each)}
        marked = (window.system_message, *window.messages)
        written = {m.sequence for m in marked if writer_of(m) == progress["writer"]}
        # A message whose media gave way to a placeholder has lost its mark with its `native`.
        written |= {m.sequence for m in window.messages if not m.native.json} & own.keys()
        kept = [
            (message, known)
            for message, known in zip(self.messages, progress["held"], strict=True)
            if keeps_system_messages and _is_own(known, in_slot=True)
        ]
        shown = without(window, set(progress["hidden"]), progress["hidden_through"])
        for message, sequences in from_window(shown, own):
            is_own = bool(sequences) and sequences[0] in written
            kept.append((message, hold(message, sequences, is_own=is_own)))
        self.messages = [message for message, _ in kept]
        progress["held"] = [known for _, known in kept]
        progress["loaded"] = True

    def _held(self) -> dict[str, Held]:
        return {each["id"]: each for each in self.progress["held"]}

    def _after_last_held(self) -> list[BaseMessage]:
        """Return the messages that follow the last one that is already stored.

        An unknown message before that point was put into the history, and is no part of a new turn.
        """
        held = self._held()
        for position in reversed(range(len(self.messages))):
            message_id = self.messages[position].id or ""
            if message_id in held or message_id.startswith(ID_PREFIX):
                return self.messages[position + 1 :]
        return self.messages


def _is_own(held: Held, *, in_slot: bool = False) -> bool:
    """Tell whether the thread stored a message in the log or, with `in_slot`, in the slot."""
    return held["is_own"] and (held["sequences"] == [SLOT]) == in_slot


def _differs(message: BaseMessage, held: Held) -> bool:
    return digest(message) != held["digest"]


def _is_langchain_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"

"""The contract's definitions, and a conversation kept in plain lists to compare the store with."""

from dataclasses import dataclass, field

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, ROLE_SYSTEM, ROLE_USER, ChatMessage


def has(message, kind):
    return any(part.HasField(kind) for part in message.parts)


def starts_turn(message):
    return message.role == ROLE_USER and not has(message, "tool_result")


def parts_of(messages):
    return [(message.sequence, part) for message in messages for part in message.parts]


def pairs(messages):
    """Return each result with its call, the results without one, and the calls still open."""
    responses, answered, orphans, previous_role = [], [], [], None
    for message in messages:
        if message.role == ROLE_ASSISTANT != previous_role:
            responses.append([])
        previous_role = message.role
        for part in message.parts:
            if part.HasField("tool_call"):
                responses[-1].append(part.tool_call)
            elif part.HasField("tool_result"):
                for calls in reversed(responses):
                    ids = [call.id for call in calls]
                    if part.tool_result.call_id in ids:
                        answered.append((calls.pop(ids.index(part.tool_result.call_id)), part))
                        break
                else:
                    orphans.append((message.sequence, part))
    return answered, orphans, [call for calls in responses for call in calls]


def numbered(message, sequence):
    copy = ChatMessage.FromString(message.SerializeToString())
    copy.sequence = sequence
    copy.ClearField("create_time")
    return copy


@dataclass
class Model:
    last_message_time: int
    capacity: int = 20
    trim_count: int = 1
    trims: bool = False
    ttl: float = 0
    system_message: ChatMessage = field(default_factory=ChatMessage)
    summary: str = ""
    summary_through: int = 0
    log: list = field(default_factory=list)
    issued: int = 0
    # The etags since the last rewrite.
    bases: list = field(default_factory=list, compare=False)

    @property
    def unsummarized(self):
        return [message for message in self.log if message.sequence > self.summary_through]

    def append(self, messages, now):
        first = self.issued + 1
        for message in messages:
            if message.role == ROLE_SYSTEM:
                self.system_message = numbered(message, 0)
            else:
                self.issued += 1
                self.log.append(numbered(message, self.issued))
        if messages:
            self.last_message_time = now
            if self.trims:
                self._trim()
        return list(range(first, self.issued + 1))

    def _trim(self):
        count = summarized = len(self.log) - len(self.unsummarized)
        while len(self.log) - count > self.capacity:
            count += self.trim_count
        if count == summarized:
            return
        if starts := [at for at, message in enumerate(self.log) if starts_turn(message)]:
            cut = min((at for at in starts if at >= count), default=starts[-1])
        else:
            later = range(min(count, len(self.log) - 1), len(self.log))
            cut = min((at for at in later if not has(self.log[at], "tool_result")), default=0)
        del self.log[:cut]

    def rewrite(self, first_touched):
        self.bases.clear()
        if first_touched <= self.summary_through:
            self.drop_summary()

    def drop_summary(self):
        self.summary, self.summary_through = "", 0

    def remove(self, sequences):
        gone = [message.sequence for message in self.log if message.sequence in sequences]
        if gone:
            self.rewrite(gone[0])
        self.log = [message for message in self.log if message.sequence not in gone]
        return len(gone)

    def rewind(self, sequence):
        if sequence < self.summary_through:
            self.rewrite(sequence + 1)
        return self.remove(range(sequence + 1, self.issued + 1))

    def ends_turn(self, at):
        if at + 1 < len(self.log):
            return starts_turn(self.log[at + 1])
        start = max((at for at, m in enumerate(self.log) if starts_turn(m)), default=0)
        return not pairs(self.log[start:])[2]

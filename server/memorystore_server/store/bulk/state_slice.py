"""The part of an imported conversation's state that one commit stores.

A source gives its entries in the order of their keys. So each slice stands for a whole range of
names, and storing it makes that range equal to the source's. That is safe to repeat, and it also
removes an entry that an earlier import brought and that the source no longer has.
"""

from dataclasses import dataclass, field

from memorystore_server.engines.protocol import StateRecord, StateSpan
from memorystore_server.model.state import ABOVE_ANY_TEXT
from memorystore_server.store.draft import Draft
from memorystore_server.store.state_edits import StateEdits
from memorystore_server.store.state_reader import RECORDS_PER_READ

_BYTES_PER_READ = 1 << 20
# A commit removes about this many records, and leaves any others to the next.
MOST_REMOVED = 2000


@dataclass
class StateSlice:
    """Consecutive records. They stand for the names from `start` up to the last of them."""

    start: bytes = b""
    records: list[StateRecord] = field(default_factory=list)

    @property
    def stop(self) -> bytes:
        """The lowest name that may come next."""
        return self.records[-1].name + b"\0" if self.records else self.start

    async def edits_for(self, draft: Draft, *, is_last: bool, removes: bool) -> StateEdits:
        """Return what makes the draft's state equal to this. The last slice covers all the rest.

        If `MOST_REMOVED` or more records must go, the edits are only the first removals.
        """
        wanted = {record.name: record for record in self.records}
        edits, stop = StateEdits(), ABOVE_ANY_TEXT if is_last and removes else self.stop
        if (stored := draft.stored_state) and self.start < stop:
            span = StateSpan(self.start, stop, RECORDS_PER_READ, _BYTES_PER_READ)
            async for page in stored.pages(span):
                for name, _, value in page:
                    if name not in wanted and removes:
                        edits.records[name] = None
                        edits.removed.append((name, name))
                    elif name in wanted and wanted[name].value == value:
                        del wanted[name]
                if len(edits.removed) >= MOST_REMOVED:
                    return edits
        edits.records |= wanted
        return edits

"""The changes to state that a write carries, by themselves or beside messages."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, Self

from memorystore.v1.state_pb2 import StateChange
from memorystore_server.model.access import Caller
from memorystore_server.model.state import (
    Action,
    AdmittedChange,
    admit_change,
    check_key_count,
    version_from,
)
from memorystore_server.model.storage_pb2 import Outcome
from memorystore_server.store.draft import Draft
from memorystore_server.store.state_edits import SLICE_CHANGES, StatePlan
from memorystore_server.store.state_reader import state_store_of
from memorystore_server.store.store import Store

_MOST_SHARED_CHANGES = 32


class StateWrite(NamedTuple):
    """The admitted changes of one request, and the name of the field that held them."""

    field: str
    changes: list[AdmittedChange]

    @classmethod
    async def admit(
        cls, store: Store, caller: Caller, field: str, changes: Sequence[StateChange]
    ) -> Self:
        caller.check_may_reach_state()
        state_store_of(store.engine)
        check_key_count(field, len(changes))
        admitted = []
        for number, change in enumerate(changes):
            if number % SLICE_CHANGES == SLICE_CHANGES - 1:
                await asyncio.sleep(0)
            admitted.append(admit_change(f"{field}[{number}]", change))
        return cls(field, admitted)

    @property
    def may_share_commit(self) -> bool:
        """Many changes, or a removal by prefix, are far more work than the request's size tells."""
        is_few = len(self.changes) <= _MOST_SHARED_CHANGES
        return is_few and all(each.action is not Action.REMOVE_PREFIX for each in self.changes)

    async def plan(self, draft: Draft) -> StatePlan | None:
        """Check the changes' conditions. Return their effect, or None if they have none."""
        plan = draft.plan_state()
        await plan.add(self.field, self.changes)
        return plan if plan.edits.records else None

    def versions(self, outcome: Outcome) -> list[str]:
        """Return the version that each change gave its key. That of a removal is empty."""
        stamp = outcome.state_stamp
        return [
            version_from(stamp, number) if change.action is Action.PUT else ""
            for number, change in enumerate(self.changes)
        ]

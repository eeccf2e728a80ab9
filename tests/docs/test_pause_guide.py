"""The Python programs of "Pause and resume a run" work. tests/interop runs the JavaScript ones."""

import sys

import pytest

from tests.docs.pausing import check_pause_and_resume, program_with


@pytest.mark.parametrize(
    "name",
    ["MemoryStoreSaver", "MemoryStoreSession", "MemoryStoreConversationStore", "StateChange"],
)
def test_a_paused_run_survives_kill_9_and_is_erased_whole(tmp_path, name):
    check_pause_and_resume(tmp_path, [sys.executable, "refund.py"], program_with("python", name))

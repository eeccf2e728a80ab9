"""A background task that fails is logged without the error's text, and starts again."""

import asyncio
from threading import Event

import pytest

from memorystore import Client, assistant, user
from memorystore_server import running
from memorystore_server.background import scheduler, supervision
from memorystore_server.background.summarizer import transcript, worker
from memorystore_server.errors import StorageUnavailable
from memorystore_server.monitoring.readiness import Readiness

SECRET = "xylophone"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(supervision, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(worker, "_PAUSE_AFTER_BUG_SECONDS", 0.001)
    monkeypatch.setattr(scheduler, "_UPKEEP_SECONDS", 0.001)


def failing(*errors):
    """Return a job that raises these errors in turn, and an event that its next call sets."""
    left, has_recovered = list(errors), Event()

    async def job(*_):
        if left:
            raise left.pop(0)
        has_recovered.set()

    return job, has_recovered


@pytest.mark.parametrize(
    ("owner", "name"), [(Readiness, "follow"), (scheduler.Scheduler, "run"), (scheduler, "purge")]
)
def test_a_task_that_dies_is_logged_and_restarted(monkeypatch, caplog, owner, name):
    job, has_recovered = failing(RuntimeError(SECRET), asyncio.CancelledError())
    monkeypatch.setattr(owner, name, job)
    with running():
        assert has_recovered.wait(60)
    assert "failed with RuntimeError, and starts again in 0.001 s" in caplog.text
    assert "failed with CancelledError, and starts again in 0.002 s" in caplog.text
    assert SECRET not in caplog.text


def test_a_job_that_the_database_keeps_failing_warns_once(monkeypatch, caplog):
    job, has_recovered = failing(*[StorageUnavailable()] * 3)
    monkeypatch.setattr(scheduler, "purge", job)
    with running():
        assert has_recovered.wait(60)
    assert caplog.messages == ["purging will be tried again, because the database is unavailable"]


def test_a_summary_that_meets_a_bug_is_tried_again(model, monkeypatch, caplog):
    real = transcript.next_end

    async def fail_once(*_):
        monkeypatch.setattr(transcript, "next_end", real)
        raise RuntimeError(SECRET)

    monkeypatch.setattr(transcript, "next_end", fail_once)
    with running(**model.settings) as server, Client(server.address) as client:
        client.append_messages("c", [user("question"), assistant("answer")] * 3)
        assert "question" in model.next().material
    assert "a summary failed with RuntimeError" in caplog.text
    assert SECRET not in caplog.text

"""Follows "Pause and resume a run" with one of its programs, and checks what it promises."""

import json
import shutil
import signal
import subprocess

from memorystore import Client, text_of
from memorystore_server import running
from tests.docs.mock_openai import ToolCall, mock_openai
from tests.docs.pages import code_blocks
from tests.docs.project import Project
from tests.support.processes import ServerProcess

PAGE = "docs/guides/pause-and-resume.md"
ORDER = "A-1042"


def program_with(language, text):
    """Return the page's one program that holds this text."""
    [program] = [block for block in code_blocks(PAGE, language) if text in block]
    return program


def check_pause_and_resume(tmp_path, command, program, prepare=None):
    """Save `program` under the last word of `command`. `prepare` may add to the project."""
    before_the_crash, after_it = code_blocks(PAGE, "text")
    answer = after_it.splitlines()[-1]
    replies = [ToolCall("refund", json.dumps({"order": ORDER})), answer]
    data = tmp_path / "data"
    data.mkdir()

    with mock_openai(replies) as model, ServerProcess("--db", data / "store.db") as server:
        project = Project(tmp_path / "project", server.address)
        project.environment |= {
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": model.base_url,
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }
        project.write(command[-1], program)
        if prepare:
            prepare(project)

        assert _killed_at_its_question(project, command) == before_the_crash
        server.kill()
        paused_copy = shutil.copytree(data, tmp_path / "paused")
        server.start()

        # The tool prints a line, so the two outputs also show that it ran exactly once.
        assert project.run(f"echo | {' '.join(command)}") == after_it
        with Client(server.address, token="", tls=False) as store:
            log = list(store.list_messages("order"))

    # The second process called the model only once, with what the first one had stored.
    _, request = model.requests
    sent = request.get("input") or request["messages"]
    for text, item in zip([f"refund order {ORDER}", "refund", "Done"], sent, strict=True):
        assert text in json.dumps(item)
    kinds = [message.parts[-1].WhichOneof("kind") for message in log]
    assert kinds == ["text", "tool_call", "tool_result", "text"]
    assert text_of(log[-1]) == answer

    _check_that_erasure_leaves_no_byte(paused_copy)


def _killed_at_its_question(project, command):
    """Run a program until it has printed a line and waits for the answer. Return that line."""
    with subprocess.Popen(
        command,
        cwd=project.folder,
        env=project.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as agent:
        try:
            question = agent.stdout.readline()
        finally:
            agent.kill()
    assert agent.returncode == -signal.SIGKILL
    return question


def _check_that_erasure_leaves_no_byte(folder):
    def on_disk(texts):
        # Another process reads the files, since closing one here would drop SQLite's locks on it.
        content = subprocess.check_output(["cat", *folder.iterdir()])
        return {text for text in texts if text.encode() in content}

    with (
        running(db=str(folder / "store.db")) as server,
        Client(server.address, token="", tls=False) as store,
    ):
        state = list(store.list_state("order"))
        assert any(ORDER.encode() in entry.value for entry in state)
        texts = {ORDER, "Please refund", "alice", *(entry.key for entry in state)}
        assert on_disk(texts) == texts
        assert store.erase_owner("alice") == 1
        assert on_disk(texts) == set()

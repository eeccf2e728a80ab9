"""The examples in the README and the tutorial run, and print what the pages say."""

import json
import re
import shlex

import grpc
import pytest
from google.protobuf import json_format

from memorystore import text_of
from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.memory_store_pb2_grpc import MemoryStoreStub
from memorystore_server import running
from tests.docs.pages import code_blocks
from tests.support.processes import run_command


@pytest.fixture
def address(monkeypatch):
    """Start a server where the pages' `Client()` finds it."""
    with running() as server:
        monkeypatch.setenv("MEMORYSTORE_ADDRESS", server.address)
        yield server.address


def without_times(text):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "TIME", text)


def test_the_readme_example_prints_a_history_for_anthropic(address, capsys):
    [example] = code_blocks("README.md", "python")
    exec(example, {})
    assert json.loads(capsys.readouterr().out)["messages"] == [
        {"role": "user", "content": [{"type": "text", "text": "Weather in Oslo?"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "12 °C and sunny."}]},
    ]


def test_the_readme_requests_for_grpcurl_store_and_read_a_message(address):
    """grpcurl may not be installed, so a stub sends the JSON of each command to its method."""
    [commands] = [block for block in code_blocks("README.md", "sh") if "grpcurl" in block]
    with grpc.insecure_channel(address) as channel:
        for command in commands.replace("\\\n", "").splitlines():
            *_, body, _address, path = shlex.split(command)
            method = path.removeprefix("memorystore.v1.MemoryStore/")
            request = json_format.Parse(body, getattr(api, f"{method}Request")())
            response = getattr(MemoryStoreStub(channel), method)(request, timeout=30)
    assert [text_of(message) for message in response.window.messages] == ["And tomorrow?"]


def test_the_tutorial_prints_what_it_shows(address, capsys):
    page, variables = "docs/start.md", {}
    for code, shown in zip(code_blocks(page, "python"), code_blocks(page, "text"), strict=True):
        exec(code, variables)
        assert capsys.readouterr().out == shown
    variables["store"].close()

    for block in code_blocks(page, "console"):
        command, _, shown = block.partition("\n")
        arguments = shlex.split(command.removeprefix("$ memorystore "))
        result = run_command(*arguments, env={"MEMORYSTORE_ADDRESS": address})
        assert (result.returncode, without_times(result.stdout)) == (0, without_times(shown))

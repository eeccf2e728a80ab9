"""The present Python client and its Agents SDK adapter, against a release's server."""

import grpc
import pytest
from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from memorystore import (
    AsyncClient,
    Client,
    Media,
    StateChange,
    WindowOptions,
    assistant,
    errors,
    system,
    user,
)
from memorystore.adapters.openai_agents import MemoryStoreSession
from tests.release.harness import MAY_INSTALL, InstalledServer

pytestmark = MAY_INSTALL

FIRST_RELEASE = "ff9b9bc"
PROMPTS = [system("Never quote prices."), system("Today is Monday."), user("Hi")]
FOR_MISTRAL = WindowOptions(format="openai.chat", provider="mistral")
CHANGES = [StateChange(key="a", value=b"1")]

ADDITIONS = [
    ("keep_system_messages", lambda c: c.append_messages("a", PROMPTS, keep_system_messages=True)),
    ("keep_system_messages", lambda c: c.replace_messages("a", PROMPTS, keep_system_messages=True)),
    ("window_provider", lambda c: c.append_messages("a", PROMPTS, window_options=FOR_MISTRAL)),
    ("window_provider", lambda c: c.get_window("a", format="openai.chat", provider="mistral")),
    ("state", lambda c: c.append_messages("a", PROMPTS, state_changes=CHANGES)),
    ("state", lambda c: c.replace_messages("a", PROMPTS, state_changes=CHANGES)),
    ("state", lambda c: c.fork_conversation("a", source_conversation_id="b", with_state=True)),
]
before_the_additions = pytest.mark.parametrize("commit", [FIRST_RELEASE], indirect=True)


@pytest.fixture
def server(released, tmp_path):
    with InstalledServer(released, "--db", tmp_path / "store.db") as started:
        yield started


@before_the_additions
async def test_an_addition_is_refused_and_nothing_is_written(server):
    with Client(server.address) as blocking:
        async with AsyncClient(server.address) as client:
            for feature, use in ADDITIONS:
                with pytest.raises(errors.UnimplementedError) as first:
                    use(blocking)
                with pytest.raises(errors.UnimplementedError) as second:
                    await use(client)
                for error in first.value, second.value:
                    assert error.code == grpc.StatusCode.UNIMPLEMENTED
                    assert error.reason == "SERVER_LACKS_FEATURE"
                    assert f"{feature}; upgrade the server" in str(error)
        assert list(blocking.list_conversations()) == []
        with pytest.raises(errors.UnimplementedError):
            blocking.get_server_info()


@before_the_additions
def test_a_client_notices_an_upgrade(server, present, tmp_path):
    with Client(server.address) as client:
        with pytest.raises(errors.UnimplementedError):
            client.append_messages("a", PROMPTS, keep_system_messages=True)
        server.stop()
        upgraded = InstalledServer(present, "--db", tmp_path / "store.db")
        upgraded.address = server.address
        with upgraded:
            assert client.append_messages("a", PROMPTS, keep_system_messages=True).sequences == [
                1,
                2,
            ]


def test_a_window_holds_a_large_photo(server):
    photo = Media(mime_type="image/png", data=bytes(1_600_000))
    with Client(server.address) as client:
        client.append_messages("a", [user("Code 4711", photo), assistant("Noted."), user("Which?")])
        assert len(client.get_window("a", format="anthropic").window.messages) == 3


async def test_a_session_works_and_respects_an_erasure(server):
    async with AsyncClient(server.address) as client:

        @function_tool
        async def forget_me() -> str:
            return f"{await client.erase_owner('alice')} erased"

        async def run(prompt, *steps):
            agent = Agent(name="test", model=ScriptedModel(steps), tools=[forget_me])
            await Runner.run(
                agent, prompt, session=session, run_config=RunConfig(tracing_disabled=True)
            )

        session = MemoryStoreSession("a", client, owner="alice", window_options=WindowOptions())
        await run("Hi", [assistant_message("Hello.")])
        with pytest.raises(errors.NotFoundError):
            await run("Forget me.", [function_call("forget_me", {}, call_id="c1")])
        assert not (await client.get_conversation("a")).etag
        await run("Hi again", [assistant_message("Hello.")])
        assert [item["role"] for item in await session.get_items()] == ["user", "assistant"]
        await session.clear_session()
        assert await session.get_items() == []

"""The JavaScript programs of "Pause and resume a run" work, on the TypeScript client's packages."""

import subprocess

import pytest

from tests.docs.pages import ROOT
from tests.docs.pausing import check_pause_and_resume, program_with

pytestmark = pytest.mark.timeout(120, func_only=True)

CLIENT = ROOT / "clients/typescript"

# The client's packages include LangGraph but no model provider for it. This stands in for
# @langchain/openai, and passes on the replies of the same scripted model.
CHAT_OPENAI = """
import { AIMessage } from "@langchain/core/messages";
import OpenAI from "openai";

export class ChatOpenAI {
  bindTools() {
    return this;
  }

  async invoke(messages) {
    const { choices } = await new OpenAI().chat.completions.create({ model: "any", messages });
    const { content, tool_calls = [] } = choices[0].message;
    const calls = tool_calls.map(({ id, function: { name, arguments: json } }) => ({
      id,
      name,
      args: JSON.parse(json),
    }));
    return new AIMessage({ content: content ?? "", tool_calls: calls });
  }
}
"""


@pytest.fixture(scope="module", autouse=True)
def _built():
    subprocess.run(["make", "--silent", "-C", ROOT / "tests/interop", "ts-client"], check=True)


def link_packages(project):
    names = ["@langchain/core", "@langchain/langgraph", "@openai/agents", "openai", "zod"]
    targets = {name: CLIENT / "node_modules" / name for name in names}
    for name, target in (targets | {"@memorystore/client": CLIENT}).items():
        link = project.folder / "node_modules" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    project.write("node_modules/@langchain/openai/index.mjs", CHAT_OPENAI)
    project.write("node_modules/@langchain/openai/package.json", '{"exports": "./index.mjs"}')


@pytest.mark.parametrize("name", ["MemoryStoreSaver", "MemoryStoreSession"])
def test_a_paused_run_survives_kill_9_and_is_erased_whole(tmp_path, name):
    program = program_with("js", name)
    check_pause_and_resume(tmp_path, ["node", "refund.mjs"], program, link_packages)

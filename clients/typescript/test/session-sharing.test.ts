// What other agents wrote reaches the SDK's model whole, both from the log and from a window.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as store from "@memorystore/client";
import { run } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { agentOn, client, open, responsesInput } from "./agents.js";

const { userMessage, toolCallMessage, toolResultMessage } = store;
const anthropic = (role: string, ...content: object[]) =>
  store.nativeMessage("anthropic", { role, content });
const text = (text: string) => ({ type: "text", text });

/** One line for each item. A call's id is shown as the number of the first item that has it. */
function linesOf(input: Record<string, unknown>[]): string[] {
  const words = (value: unknown) =>
    Array.isArray(value) ? value.map(({ text }) => text).join("|") : value;
  return input.map(({ role, content, call_id, output, arguments: args }) => {
    if (role) return `${role}: ${words(content)}`;
    assert.ok(String(call_id).length <= 40);
    const number = input.findIndex((item) => item.call_id === call_id);
    return output === undefined ? `call ${number}: ${args}` : `result ${number}: ${words(output)}`;
  });
}

function shows(name: string, messages: store.ChatMessage[], expected: (string | RegExp)[]): void {
  for (const windowOptions of [undefined, { maxTurns: 10 }]) {
    test(`${name}, from ${windowOptions ? "a window" : "the log"}`, async () => {
      const { session, conversationId } = open({ windowOptions });
      const all = [userMessage("q"), ...messages];
      await client.appendMessages({ conversationId, messages: all, keepSystemMessages: true });
      const lines = linesOf(await responsesInput(session)).slice(1);
      const matched = lines.map((line, index) => {
        const pattern = expected[index];
        return pattern instanceof RegExp && pattern.test(line) ? pattern : line;
      });
      assert.deepEqual(matched, expected);
    });
  }
}

shows(
  "a split text is one text",
  [anthropic("assistant", text("It opens at "), text("9"), text(" daily."))],
  ["assistant: It opens at 9 daily."],
);

shows(
  "several system messages stay",
  [store.systemMessage("a"), store.systemMessage("b")],
  ["system: a", "system: b"],
);

shows(
  "calls that share an id stay apart",
  [
    toolCallMessage("call_0", "f", "a"),
    toolResultMessage("call_0", "f", "A"),
    userMessage("again"),
    toolCallMessage("call_0", "f", "b"),
    toolCallMessage("call_0", "f", "c"),
    toolResultMessage("call_0", "f", "B"),
    toolResultMessage("call_0", "f", "C"),
  ],
  [
    "call 1: a",
    "result 1: A",
    "user: again",
    "call 4: b",
    "call 5: c",
    "result 4: B",
    "result 5: C",
  ],
);

const longId = "x".repeat(41);
shows(
  "a long id is shortened",
  [toolCallMessage(longId, "f", "a"), toolResultMessage(longId, "f", "A")],
  ["call 1: a", "result 1: A"],
);

const asyncCall = store.nativeMessage("openai.responses", {
  type: "function_call",
  call_id: "c",
  name: "f",
  arguments: "{}",
  async: true,
});
shows(
  "an async call stays while it has no result",
  [asyncCall, userMessage("and?")],
  ["call 1: {}", /^result 1: No result yet/, "user: and?"],
);
shows(
  "an async call's late result follows it",
  [asyncCall, userMessage("and?"), toolResultMessage("c", "f", "done")],
  ["call 1: {}", "result 1: done", "user: and?"],
);

const use = anthropic("assistant", { type: "tool_use", id: "t", name: "f", input: {} });
const result = (fields: object) =>
  anthropic("user", { type: "tool_result", tool_use_id: "t", ...fields });
const running = [
  use,
  result({ content: "half", status: "running" }),
  store.assistantMessage("Wait."),
];
shows("a running tool says so", running, [
  "call 1: {}",
  "result 1: half|No final result yet: this call is still running.",
  "assistant: Wait.",
]);
shows(
  "a running tool's results are joined",
  [...running, result({ content: "done" })],
  ["call 1: {}", "result 1: half|done", "assistant: Wait."],
);
shows(
  "a failed tool says so",
  [use, result({ content: "no", is_error: true })],
  ["call 1: {}", "result 1: Error: no"],
);

const found = {
  type: "search_result",
  source: "https://example.com",
  title: "Hours",
  content: [text("It opens at 9.")],
};
shows(
  "a search result keeps its text",
  [use, result({ content: [found] })],
  ["call 1: {}", /^result 1: .*It opens at 9\./s],
);

const audio = { type: "input_audio", input_audio: { data: "AAEC", format: "wav" } };
const drawing = { inlineData: { mimeType: "image/png", data: "AAEC" } };
shows(
  "media that the model cannot be given leaves a placeholder",
  [
    store.nativeMessage("openai.chat", { role: "user", content: [audio] }),
    store.nativeMessage("gemini", { role: "model", parts: [drawing] }),
  ],
  ["user: [audio left out]", "assistant: [image left out]"],
);

test("a model that always uses one call id sees each of its calls", async () => {
  const { session } = open();
  const cities = ["Oslo", "Bergen", "Bodø"];
  const model = new ScriptedModel(
    cities.flatMap((city) => [
      [functionCall("weather", { city }, { callId: "call_0" })],
      [assistantMessage("ok")],
    ]),
  );
  for (const city of cities) await run(agentOn(model), city, { session });
  const seen = JSON.stringify(model.lastCall?.request.input);
  assert.deepEqual(seen.match(/(?<=12 C in )[^"]+/g), cities);

  // The log keeps the ids, and the SDK can tell that it holds what the model saw.
  const [history, newest] = [await session.getItems(), await session.getItems(100)];
  assert.notDeepEqual(history, newest);
  assert.deepEqual(session.prepareHistoryItemsForPersistenceComparison(history), newest);
});

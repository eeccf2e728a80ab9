// The TypeScript agent. ../__init__.py describes its commands.

import assert from "node:assert/strict";
import { equals } from "@bufbuild/protobuf";
import {
  assistantMessage,
  type ChatMessage,
  ChatMessageSchema,
  MemoryStoreClient,
  textOf,
  userMessage,
} from "@memorystore/client";
import { samples } from "./samples.js";

const [command, conversationId] = process.argv.slice(2) as [keyof typeof commands, string];
const store = new MemoryStoreClient();

async function write(): Promise<void> {
  await store.appendMessages({ conversationId, messages: samples() });
}

async function check(): Promise<void> {
  const { window } = await store.getWindow({ conversationId });
  const found = [window?.systemMessage, ...(await after(0n))];
  const expected = samples();
  for (let index = 0; index < Math.max(found.length, expected.length); index++) {
    const [message, sample] = [found[index], expected[index]];
    const isSame = message && sample && equals(ChatMessageSchema, message, sample);
    assert(isSame, `message ${index} differs`);
  }
  assert((await after(2n ** 63n - 1n)).length === 0, "a message follows the highest sequence");
}

async function count(): Promise<void> {
  for (let number = 0; ; number++) {
    const messages = [userMessage(`typescript ${number}`)];
    const { sequences, conversation } = await store.appendMessages({ conversationId, messages });
    console.log(String(sequences[0]));
    if (conversation?.title === "stop") return;
  }
}

/** Turns the tool's result into advice. */
async function turn(): Promise<void> {
  const { window } = await store.getWindow({ conversationId });
  const newest = window?.messages.at(-1)?.parts[0]?.kind;
  assert(newest?.case === "toolResult");
  const { city, celsius }: { city: string; celsius: number } = JSON.parse(textOf(newest.value));
  const advice = `It is ${celsius} °C in ${city}: pack ${celsius < 10 ? "a coat" : "a sun hat"}.`;
  const message = { ...assistantMessage(advice), name: "typescript" };
  await store.appendMessages({ conversationId, messages: [message] });
}

async function after(afterSequence: bigint): Promise<ChatMessage[]> {
  const messages = [];
  for await (const message of store.messages({ conversationId, afterSequence })) {
    messages.push(message);
  }
  return messages;
}

const commands = { write, check, count, turn };
await commands[command]();
store.close();

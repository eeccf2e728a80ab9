// Stores a turn and prints the window, in the form that OpenAI's Chat Completions API takes.
// It calls the server at MEMORYSTORE_ADDRESS, or at 127.0.0.1:50051.

import {
  assistantMessage,
  MemoryStoreClient,
  systemMessage,
  toolCallMessage,
  toolResultMessage,
  userMessage,
} from "@memorystore/client";

const client = new MemoryStoreClient();
const { window } = await client.appendMessages({
  conversationId: "typescript-example",
  owner: "alice",
  // Without this, only the last system message of a history would be stored.
  keepSystemMessages: true,
  messages: [
    systemMessage("You are a travel assistant."),
    systemMessage("Give temperatures in Celsius."),
    userMessage("What is the weather in Oslo?"),
    toolCallMessage("call_1", "weather", '{"city":"Oslo"}'),
    toolResultMessage("call_1", "weather", "12 C and clear"),
    assistantMessage("It is 12 C and clear."),
  ],
  windowOptions: { maxTurns: 10, format: "openai.chat" },
});
console.log(window?.renderedJson);
client.close();

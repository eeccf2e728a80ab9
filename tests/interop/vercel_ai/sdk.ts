// Runs the real AI SDK for test_vercel_ai.py. Each line of input is a `Job`, and is answered by a
// line with its `Outcome`. Nothing reaches the network: a provider's package gets its replies from
// the job, and the SDK is told to download no URL.

import { createInterface } from "node:readline";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import {
  generateText,
  type Instructions,
  type LanguageModel,
  type ModelMessage,
  modelMessageSchema,
  stepCountIs,
  tool,
} from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";

interface Job {
  // A window's `rendered_json`.
  history: { instructions?: Instructions; messages: ModelMessage[] };
  // The format in which the model's provider is called. Without one, the model is a mock.
  provider?: "anthropic" | "gemini" | "openai.chat" | "openai.responses";
  // The bodies of the provider's responses. Once they run out, the run ends with an error.
  replies?: unknown[];
}

interface Outcome {
  fitsSchema: boolean;
  // The body of each request to the provider, or each prompt that the mock was given.
  sent: unknown[];
  // The ids of the calls that the SDK has run.
  ran: string[];
  warnings: unknown[];
  error?: string;
  responseMessages?: ModelMessage[];
  response?: unknown;
}

globalThis.fetch = () => Promise.reject(new Error("the SDK tried to use the network"));

function modelFor(job: Job, outcome: Outcome): LanguageModel {
  const fetch: typeof globalThis.fetch = async (_, request) => {
    outcome.sent.push(JSON.parse(String(request?.body)));
    const reply = job.replies?.shift();
    if (!reply) throw new Error("no reply is left");
    return Response.json(reply);
  };
  const settings = { apiKey: "none", baseURL: "http://127.0.0.1/unused", fetch };
  switch (job.provider) {
    case "anthropic":
      return createAnthropic(settings)("claude-sonnet-4-5");
    case "gemini":
      return createGoogleGenerativeAI(settings)("gemini-3-pro-preview");
    case "openai.chat":
      return createOpenAI(settings).chat("gpt-5");
    case "openai.responses":
      return createOpenAI(settings).responses("gpt-5");
  }
  return new MockLanguageModelV4({
    doGenerate: async ({ prompt }) => {
      outcome.sent.push(prompt);
      return {
        content: [{ type: "text", text: "Done." }],
        finishReason: { unified: "stop", raw: undefined },
        usage: {
          inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 1, text: 1, reasoning: 0 },
        },
        warnings: [],
      };
    },
  });
}

async function run(job: Job): Promise<Outcome> {
  const { instructions = "", messages } = job.history;
  const all = [...(typeof instructions === "string" ? [] : [instructions].flat()), ...messages];
  const fitsSchema = all.every((message) => modelMessageSchema.safeParse(message).success);
  const outcome: Outcome = { fitsSchema, sent: [], ran: [], warnings: [] };
  globalThis.AI_SDK_LOG_WARNINGS = ({ warnings }) => outcome.warnings.push(...warnings);
  const anyTool = (needsApproval: boolean) =>
    tool({
      inputSchema: z.looseObject({}),
      needsApproval,
      execute: (_, { toolCallId }) => {
        outcome.ran.push(toolCallId);
        return { done: toolCallId };
      },
    });
  try {
    const result = await generateText({
      ...job.history,
      model: modelFor(job, outcome),
      tools: { look: anyTool(false), pay: anyTool(true) },
      stopWhen: stepCountIs(5),
      maxRetries: 0,
      // Null tells the SDK to pass a URL on as it is.
      experimental_download: async (files) => files.map(() => null),
    });
    return { ...outcome, responseMessages: result.responseMessages, response: result.response };
  } catch (error) {
    return { ...outcome, error: String(error) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await run(JSON.parse(line))));
}

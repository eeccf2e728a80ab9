/**
 * Prepares the tool calls of a history for the SDK.
 *
 * The SDK knows a call only by its id. It merges calls that share an id, keeps only the last result
 * of each, and drops a call that has none. With C for a call and R for its result:
 *
 *     stored                          given to the SDK
 *     C0 R0 user C0 R0                each pair under an id of its own
 *     C R(running) user R(final)      C R user, where R has the content of both
 *     C(async) user R                 C R user
 *     C(async) user                   C R user, where R says that there is no result yet
 *
 * Only other frameworks' calls are treated as in the last three lines. The log is never changed.
 */

import { createHash } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import type { AgentInputItem, protocol } from "@openai/agents";
import { PartSchema, type ToolResult, ToolResultSchema } from "../gen/memorystore/v1/message_pb.js";
import { textOf } from "../messages.js";
import { type Entry, resultItem } from "./foreign.js";

interface Call {
  entry: Entry<protocol.FunctionCallItem>;
  /** The entries of the model's response that made the call. */
  response: Entry[];
  results: Entry<protocol.FunctionCallResultItem>[];
  isOpen: boolean;
}

// These are the words that the server uses in a window.
const NO_RESULT_YET = "No result yet: this call may still be running.";
const STILL_RUNNING = "No final result yet: this call is still running.";

// OpenAI's Chat Completions API refuses a longer id.
const LONGEST_ID = 40;
const REPEAT_SUFFIX = /(_rep\d+)+$/;

/** Returns the entries' items, which it may change, as the table above shows. */
export function withSoundCalls(entries: Entry[]): AgentInputItem[] {
  const callsById = pair(entries);
  const shown = new Map(entries.map((entry) => [entry, [entry.item]]));
  for (const calls of callsById.values()) {
    const usedIds = new Set<string>();
    for (const call of calls) {
      const { entry, response, results } = call;
      const joined = joinedResult(call);
      // The newest call keeps its id while it waits, because its result will come with that id.
      const isWaiting = call === calls.at(-1) && results.length === 0 && !joined;
      if (!isWaiting) rename(call, calls.length > 1, usedIds);
      if (!joined) continue;
      for (const result of results) shown.delete(result);
      const { callId, name } = entry.item;
      shown.get(response.at(-1) ?? entry)?.push(resultItem(joined, callId, name));
    }
  }
  return [...shown.values()].flat();
}

/** Gives an item that {@link withSoundCalls} renamed and the stored item the same call id. */
export function withComparableId(item: AgentInputItem): AgentInputItem {
  if (item.type !== "function_call" && item.type !== "function_call_result") return item;
  return { ...item, callId: shortened(item.callId.replace(REPEAT_SUFFIX, "")) };
}

/** Finds each call's results, and returns the calls by id, oldest first. */
function pair(entries: Entry[]): Map<string, Call[]> {
  const callsById = new Map<string, Call[]>();
  let response: Entry[] = [];
  for (const entry of entries) {
    const { item } = entry;
    if (item.type === "function_call_result" || ("role" in item && item.role !== "assistant")) {
      response = [];
    } else {
      response.push(entry);
    }
    if (item.type === "function_call") {
      const calls = callsById.get(item.callId) ?? [];
      calls.push({ entry: entry as Call["entry"], response, results: [], isOpen: true });
      callsById.set(item.callId, calls);
    } else if (item.type === "function_call_result") {
      const call = answered(callsById.get(item.callId) ?? []);
      if (!call) continue;
      call.results.push(entry as Call["results"][number]);
      call.isOpen = entry.result?.isRunning ?? false;
    }
  }
  return callsById;
}

/** Of calls with one id, a result answers the first open one of the newest response that has one. */
function answered(calls: Call[]): Call | undefined {
  let index = calls.findLastIndex(({ isOpen }) => isOpen);
  if (index < 0) return calls.at(-1);
  while (calls[index - 1]?.isOpen && calls[index - 1]?.response === calls[index]?.response) index--;
  return calls[index];
}

/** The one result to show directly after the call's response, if the stored ones will not do. */
function joinedResult({ entry, results }: Call): ToolResult | undefined {
  const stored = results.flatMap(({ result }) => result ?? []);
  const last = stored.at(-1);
  if (stored.length < results.length) return undefined;
  if (!entry.call?.isAsync && !last?.isRunning && stored.length < 2) return undefined;
  const parts = stored.flatMap(({ parts }) => parts);
  const remark = !last ? NO_RESULT_YET : last.isRunning ? STILL_RUNNING : "";
  if (!textOf({ parts }).endsWith(remark)) {
    parts.push(create(PartSchema, { kind: { case: "text", value: remark } }));
  }
  return create(ToolResultSchema, { parts, isError: last?.isError });
}

/**
 * Gives a call and its results an id that is unique and short enough. It comes from the call's
 * place in the log, so it is the same on every read, and the provider's prompt cache still hits.
 */
function rename({ entry, results }: Call, isRepeated: boolean, usedIds: Set<string>): void {
  if (!isRepeated && !entry.call) return;
  let id = shortened(entry.item.callId);
  // Even the first of several calls is renamed, because the model may use the id once more.
  if (isRepeated) {
    do id = shortened(`${id}_rep${entry.sequence}`);
    while (usedIds.has(id));
  }
  usedIds.add(id);
  for (const { item } of [entry, ...results]) item.callId = id;
}

function shortened(id: string): string {
  if (id.length <= LONGEST_ID) return id;
  return `call_${createHash("sha256").update(id).digest("hex").slice(0, 24)}`;
}

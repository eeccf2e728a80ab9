/**
 * Converts messages that other frameworks wrote to the SDK's items, using their role and parts.
 *
 * The Python Agents SDK counts as another framework, because this SDK rejects its Responses items.
 * So does a message of this SDK that was edited, or whose media a window has left out.
 * Reasoning and the items of hosted tools are left out, because a provider accepts them only
 * together with the original items of the same response.
 */

import type { AgentInputItem, protocol } from "@openai/agents";
import {
  type ChatMessage,
  type Part,
  Role,
  type ToolCall,
  type ToolResult,
} from "../gen/memorystore/v1/message_pb.js";
import { textOf } from "../messages.js";
import { placeholder, toInput } from "./media.js";

/** An item of the history. `call` or `result` is set if the item was made from such a part. */
export interface Entry<Item = AgentInputItem> {
  item: Item;
  sequence: bigint;
  call?: ToolCall;
  result?: ToolResult;
}

/** Converts the messages of one log, oldest first. */
export class ForeignReader {
  // The SDK wants a name on each result and an id on each call, which other writers may omit.
  readonly #names = new Map<string, string>();
  readonly #madeUpIds = new Map<string, string[]>();

  entriesOf({ role, parts, sequence }: ChatMessage): Entry[] {
    return groupsOf(parts).flatMap((group, index): Entry[] => {
      const kind = group[0]?.kind;
      if (kind?.case === "toolCall") {
        const { id, name } = kind.value;
        const callId = id || this.#makeUpId(name, `call_${sequence}_${index}`);
        this.#names.set(callId, name);
        const item = {
          type: "function_call" as const,
          callId,
          name,
          arguments: kind.value.arguments,
        };
        return [{ item, sequence, call: kind.value }];
      }
      if (kind?.case === "toolResult") {
        const result = kind.value;
        const callId = result.callId || (this.#madeUpIds.get(result.name)?.shift() ?? "");
        const name = result.name || (this.#names.get(callId) ?? "");
        return [{ item: resultItem(result, callId, name), sequence, result }];
      }
      return messageOf(role, group).map((item) => ({ item, sequence }));
    });
  }

  #makeUpId(name: string, id: string): string {
    const waiting = this.#madeUpIds.get(name) ?? [];
    waiting.push(id);
    this.#madeUpIds.set(name, waiting);
    return id;
  }
}

export function resultItem(result: ToolResult, callId: string, name: string): AgentInputItem {
  let output = inputOf(result.parts);
  // The SDK's results have no flag for a failure.
  if (result.isError) {
    output =
      typeof output === "string"
        ? `Error: ${output}`
        : [{ type: "input_text", text: "Error: " }, ...output];
  }
  return { type: "function_call_result", callId, name, status: "completed", output };
}

/** Splits parts into those of one item each: a call, a result, or a run of other parts. */
export function groupsOf(parts: Part[]): Part[][] {
  const groups: Part[][] = [];
  let run: Part[] | undefined;
  for (const part of parts) {
    if (part.kind.case === "toolCall" || part.kind.case === "toolResult") {
      groups.push([part]);
      run = undefined;
    } else if (run) {
      run.push(part);
    } else {
      run = [part];
      groups.push(run);
    }
  }
  return groups;
}

function messageOf(role: Role, parts: Part[]): AgentInputItem[] {
  if (role === Role.USER || role === Role.TOOL) {
    return [{ type: "message", role: "user", content: inputOf(parts) }];
  }
  // The SDK's models take only text from the other roles.
  const text = parts
    .map((part) =>
      part.kind.case === "media" ? placeholder(part.kind.value) : textOf({ parts: [part] }),
    )
    .join("");
  if (!text) return [];
  if (role !== Role.ASSISTANT) return [{ type: "message", role: "system", content: text }];
  const content = [{ type: "output_text" as const, text }];
  return [{ type: "message", role: "assistant", status: "completed", content }];
}

function inputOf(parts: Part[]): string | protocol.ToolCallStructuredOutput[] {
  const contents = parts.flatMap(({ kind }): protocol.ToolCallStructuredOutput[] => {
    if (kind.case === "text") return [{ type: "input_text", text: kind.value }];
    return kind.case === "media" ? [toInput(kind.value)] : [];
  });
  const [first, second] = contents;
  if (!first) return "";
  return !second && first.type === "input_text" ? first.text : contents;
}

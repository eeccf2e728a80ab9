/**
 * Converts messages that other frameworks wrote to the SDK's items, using their role and parts.
 *
 * The Python Agents SDK counts as another framework, because this SDK rejects its Responses items.
 * Reasoning and the items of hosted tools are left out, because a provider accepts them only
 * together with the original items of the same response.
 */

import type { AgentInputItem, protocol } from "@openai/agents";
import { type ChatMessage, type Part, Role } from "../gen/memorystore/v1/message_pb.js";
import { textOf } from "../messages.js";
import { toInput } from "./media.js";

/** Converts the messages of one log, oldest first. */
export class ForeignReader {
  // The SDK wants a name on each result and an id on each call, which other writers may omit.
  readonly #names = new Map<string, string>();
  readonly #madeUpIds = new Map<string, string[]>();

  itemsOf({ role, parts, sequence }: ChatMessage): AgentInputItem[] {
    return groupsOf(parts).flatMap((group, index): AgentInputItem[] => {
      const kind = group[0]?.kind;
      if (kind?.case === "toolCall") {
        const { id, name } = kind.value;
        const callId = id || this.#makeUpId(name, `call_${sequence}_${index}`);
        this.#names.set(callId, name);
        return [{ type: "function_call", callId, name, arguments: kind.value.arguments }];
      }
      if (kind?.case === "toolResult") {
        const result = kind.value;
        const callId = result.callId || (this.#madeUpIds.get(result.name)?.shift() ?? "");
        const name = result.name || (this.#names.get(callId) ?? "");
        const output = inputOf(result.parts);
        return [{ type: "function_call_result", callId, name, status: "completed", output }];
      }
      return messageOf(role, group);
    });
  }

  #makeUpId(name: string, id: string): string {
    const waiting = this.#madeUpIds.get(name) ?? [];
    waiting.push(id);
    this.#madeUpIds.set(name, waiting);
    return id;
  }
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
  const text = textOf({ parts });
  if (!text) return [];
  if (role !== Role.ASSISTANT) return [{ type: "message", role: "system", content: text }];
  const content = [{ type: "output_text" as const, text }];
  return [{ type: "message", role: "assistant", status: "completed", content }];
}

function inputOf(parts: Part[]): string | protocol.ToolCallStructuredOutput[] {
  const contents = parts.flatMap(({ kind }): protocol.ToolCallStructuredOutput[] => {
    if (kind.case === "text") return [{ type: "input_text", text: kind.value }];
    return kind.case === "media" ? toInput(kind.value) : [];
  });
  const isPlain = contents.length <= 1 && contents.every(({ type }) => type === "input_text");
  return isPlain ? textOf({ parts }) : contents;
}

/**
 * Stores the SDK's items, one to a message. `native` holds the item's JSON, from which the item is
 * restored. `role` and `parts` hold its content in the form that other frameworks read.
 */

import { isDeepStrictEqual } from "node:util";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { AgentInputItem } from "@openai/agents";
import {
  type ChatMessage,
  ChatMessageSchema,
  type Part,
  type PartSchema,
  Role,
} from "../gen/memorystore/v1/message_pb.js";
import { mendJson, toJson } from "../json.js";
import { type Content, restoreMedia, takeMedia } from "./media.js";

const FORMAT = "openai.agents.js";

type PartInit = MessageInitShape<typeof PartSchema>;

export function toMessage(original: AgentInputItem): ChatMessage {
  // Bytes become base64, which the SDK accepts wherever it accepts bytes.
  const item: AgentInputItem = JSON.parse(toJson(original));
  // partsOf cuts inline media out of the copy, so it must run before the copy is serialised.
  const parts = partsOf(item);
  return create(ChatMessageSchema, {
    role: roleOf(item),
    parts,
    native: { format: FORMAT, json: JSON.stringify(item) },
  });
}

/** The item that {@link toMessage} stored, or undefined if the message must be read from its parts. */
export function ownItem({ native, parts }: ChatMessage): AgentInputItem | undefined {
  if (native?.format !== FORMAT) return undefined;
  const json = mendJson(native.json);
  // The server does not read this format, so an edit of the parts can leave `native` behind.
  const derived = create(ChatMessageSchema, { parts: partsOf(JSON.parse(json)) }).parts;
  if (parts.length > 0 && !isDeepStrictEqual(wordsOf(parts), wordsOf(derived))) return undefined;
  const item: AgentInputItem = JSON.parse(json);
  const contentParts = parts[0]?.kind.case === "toolResult" ? parts[0].kind.value.parts : parts;
  for (const [index, content] of contentsOf(item).entries()) {
    const kind = contentParts[index]?.kind;
    if (kind?.case === "media") restoreMedia(content, kind.value);
  }
  return item;
}

/** What the parts say, without their inline bytes, which the item does not hold. */
function wordsOf(parts: Part[]): unknown[] {
  return parts.map(({ kind }) => {
    switch (kind.case) {
      case "text":
        return kind.value;
      case "toolCall":
        return [kind.value.id, kind.value.name, kind.value.arguments];
      case "toolResult":
        return [kind.value.callId, wordsOf(kind.value.parts)];
      case "reasoning":
        return [kind.value.text];
      case "media":
        return kind.value.source.case === "data" ? null : [kind.value.source.value];
      default:
        return null;
    }
  });
}

function roleOf(item: AgentInputItem): Role {
  if (item.type === "function_call_result") return Role.TOOL;
  if (!("role" in item) || item.role === "assistant") return Role.ASSISTANT;
  // A system item must stay in order in the log. Role.SYSTEM would replace the system message.
  return item.role === "user" ? Role.USER : Role.DEVELOPER;
}

function partsOf(item: AgentInputItem): PartInit[] {
  const parts = contentsOf(item).map(toPart);
  switch (item.type) {
    case "function_call": {
      const isAsync = item.providerData?.async === true;
      const value = { id: item.callId, name: item.name, arguments: item.arguments, isAsync };
      return [{ kind: { case: "toolCall", value } }];
    }
    case "function_call_result": {
      const value = { callId: item.callId, name: item.name, parts };
      return [{ kind: { case: "toolResult", value } }];
    }
    case "reasoning": {
      const texts = item.content.length > 0 ? item.content : (item.rawContent ?? []);
      const text = texts.map(({ text }) => text).join("\n\n");
      const signature = item.providerData?.encrypted_content ?? item.providerData?.encryptedContent;
      const value = signature ? { text, signature, provider: "openai" } : { text };
      return [{ kind: { case: "reasoning", value } }];
    }
    default:
      return parts;
  }
}

/** The contents of a message or a function's result. Each makes one part. */
function contentsOf(item: AgentInputItem): Content[] {
  const content =
    item.type === "function_call_result" ? item.output : "role" in item ? item.content : [];
  return typeof content === "string" ? [{ type: "text", text: content }] : [content].flat();
}

function toPart(content: Content): PartInit {
  if ("text" in content) return { kind: { case: "text", value: content.text } };
  if ("refusal" in content) return { kind: { case: "text", value: content.refusal } };
  return { kind: { case: "media", value: takeMedia(content) } };
}

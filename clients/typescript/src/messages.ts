import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type ChatMessage,
  ChatMessageSchema,
  type Part,
  type PartSchema,
  Role,
} from "./gen/memorystore/v1/message_pb.js";
import { toJson } from "./json.js";

// Text that was cut in the middle of an emoji ends in half a surrogate pair, which UTF-8 cannot
// hold. These functions replace such a half by U+FFFD.

/**
 * A system message. Appending it replaces the conversation's present one, unless the request sets
 * `keepSystemMessages`.
 */
export function systemMessage(text: string): ChatMessage {
  return message(Role.SYSTEM, textKind(text));
}

/** A person's text message. */
export function userMessage(text: string): ChatMessage {
  return message(Role.USER, textKind(text));
}

/** A model's text message. */
export function assistantMessage(text: string): ChatMessage {
  return message(Role.ASSISTANT, textKind(text));
}

/** A model's request to run a tool. */
export function toolCallMessage(id: string, name: string, args: string): ChatMessage {
  const value = { id: mend(id), name: mend(name), arguments: mend(args) };
  return message(Role.ASSISTANT, { case: "toolCall", value });
}

/** A tool's answer to the call with this id. */
export function toolResultMessage(callId: string, name: string, text: string): ChatMessage {
  return message(Role.TOOL, {
    case: "toolResult",
    value: { callId: mend(callId), name: mend(name), parts: [{ kind: textKind(text) }] },
  });
}

/**
 * One message, or a model's whole response, as a provider wrote it. The server fills in role and
 * parts. JSON text is kept byte for byte. An SDK's object is serialised, with bytes as base64 and a
 * URL as its text.
 */
export function nativeMessage(
  format:
    | "openai.chat"
    | "openai.responses"
    | "anthropic"
    | "gemini"
    | "gemini.interactions"
    | "bedrock.converse"
    | "vercel.ai",
  json: string | object,
): ChatMessage {
  return create(ChatMessageSchema, {
    native: { format, json: typeof json === "string" ? mend(json) : toJson(json) },
  });
}

/** The text parts of a message or a tool result, joined. */
export function textOf({ parts }: { parts: Part[] }): string {
  return parts.map(({ kind }) => (kind.case === "text" ? kind.value : "")).join("");
}

function message(role: Role, kind: MessageInitShape<typeof PartSchema>["kind"]): ChatMessage {
  return create(ChatMessageSchema, { role, parts: [{ kind }] });
}

function textKind(text: string) {
  return { case: "text" as const, value: mend(text) };
}

// A caller without types may leave an argument out, such as a tool's name.
function mend(text: string): string {
  return typeof text === "string" ? text.toWellFormed() : text;
}

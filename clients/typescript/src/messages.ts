import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type ChatMessage,
  ChatMessageSchema,
  type Part,
  type PartSchema,
  Role,
} from "./gen/memorystore/v1/message_pb.js";

/** A system message. Appending it replaces the conversation's present one. */
export function systemMessage(text: string): ChatMessage {
  return message(Role.SYSTEM, { case: "text", value: text });
}

/** A person's text message. */
export function userMessage(text: string): ChatMessage {
  return message(Role.USER, { case: "text", value: text });
}

/** A model's text message. */
export function assistantMessage(text: string): ChatMessage {
  return message(Role.ASSISTANT, { case: "text", value: text });
}

/** A model's request to run a tool. */
export function toolCallMessage(id: string, name: string, args: string): ChatMessage {
  return message(Role.ASSISTANT, { case: "toolCall", value: { id, name, arguments: args } });
}

/** A tool's answer to the call with this id. */
export function toolResultMessage(callId: string, name: string, text: string): ChatMessage {
  return message(Role.TOOL, {
    case: "toolResult",
    value: { callId, name, parts: [{ kind: { case: "text", value: text } }] },
  });
}

/**
 * One message as a provider wrote it, from which the server fills in role and parts. JSON text is
 * kept byte for byte; an object is serialised.
 */
export function nativeMessage(
  format: "openai.chat" | "openai.responses" | "anthropic" | "gemini",
  json: string | object,
): ChatMessage {
  return create(ChatMessageSchema, {
    native: { format, json: typeof json === "string" ? json : JSON.stringify(json) },
  });
}

/** The text parts of a message or a tool result, joined. */
export function textOf({ parts }: { parts: Part[] }): string {
  return parts.map(({ kind }) => (kind.case === "text" ? kind.value : "")).join("");
}

function message(role: Role, kind: MessageInitShape<typeof PartSchema>["kind"]): ChatMessage {
  return create(ChatMessageSchema, { role, parts: [{ kind }] });
}

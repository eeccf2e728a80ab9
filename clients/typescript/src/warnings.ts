import type { Conversation } from "./gen/memorystore/v1/conversation_pb.js";
import { type Note, NoteCode } from "./gen/memorystore/v1/window_pb.js";

/** Emits a process warning, which Node.js prints and `process.on("warning")` receives. */
export function warn(conversationId: string, code: string, text: string): void {
  const message = `conversation ${JSON.stringify(conversationId)}: ${text}`;
  process.emitWarning(message, { type: "MemoryStoreWarning", code });
}

/** Warns of each note in a write's response, and returns the response. */
export function warnOfNotes<Written extends { conversation?: Conversation; notes: Note[] }>(
  response: Written,
): Written {
  for (const { code, text } of response.notes) {
    warn(response.conversation?.id ?? "", NoteCode[code] ?? String(code), text);
  }
  return response;
}

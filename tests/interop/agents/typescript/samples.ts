import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { TimestampSchema } from "@bufbuild/protobuf/wkt";
import {
  type ChatMessage,
  ChatMessageSchema,
  type MediaSchema,
  type PartSchema,
  Role,
  systemMessage,
} from "@memorystore/client";

type PartInit = MessageInitShape<typeof PartSchema>;

const TEXT = "\ufeffnul \0 emoji 👩🏽‍🚀 accents \u00e9 e\u0301 scripts 漢字 שלום breaks \r\n\u2028";
const JSON_TEXT = '{"odd":  9007199254740993, "max": 18446744073709551615, "nul": "\\u0000"}';

/** The messages that every language builds: the system message, then the log. */
export function samples(): ChatMessage[] {
  const photo = new Uint8Array(5_000_000).map((_, index) => index % 257);
  const nothing = media({
    mimeType: "image/png",
    source: { case: "data", value: new Uint8Array() },
  });
  const reasoning = { text: TEXT, signature: "c2ln", provider: "anthropic" };
  const call = { id: "call-1", name: "look_up", arguments: JSON_TEXT, signature: "Y2FsbA==" };
  const result = { callId: "call-1", name: "look_up", isError: true, parts: [text(TEXT), nothing] };
  const messages: MessageInitShape<typeof ChatMessageSchema>[] = [
    systemMessage(TEXT),
    { role: Role.DEVELOPER, parts: [text("")] },
    {
      role: Role.USER,
      parts: [text(TEXT)],
      id: TEXT,
      name: TEXT,
      metadata: { [TEXT]: TEXT, empty: "" },
      tokenCount: 2 ** 31 - 1,
    },
    {
      role: Role.USER,
      parts: [
        media({ mimeType: "image/png", name: TEXT, source: { case: "data", value: photo } }),
        media({
          mimeType: "audio/wav",
          source: { case: "uri", value: "https://example.com/a.wav" },
        }),
        media({ mimeType: "application/pdf", source: { case: "fileId", value: "file-1" } }),
      ],
    },
    {
      role: Role.ASSISTANT,
      parts: [
        { kind: { case: "reasoning", value: reasoning } },
        { kind: { case: "toolCall", value: call } },
      ],
    },
    { role: Role.TOOL, parts: [{ kind: { case: "toolResult", value: result } }] },
    { role: Role.ASSISTANT, tokenCount: 0, native: { format: "interop", json: JSON_TEXT } },
  ];
  return messages.map((message, sequence) => ({
    ...create(ChatMessageSchema, message),
    sequence: BigInt(sequence),
    createTime: create(TimestampSchema, { seconds: 253_402_300_799n, nanos: 999_999_999 }),
  }));
}

function text(value: string): PartInit {
  return { kind: { case: "text", value } };
}

function media(value: MessageInitShape<typeof MediaSchema>): PartInit {
  return { kind: { case: "media", value } };
}

/**
 * Converts the media in the SDK's items.
 *
 * To avoid storing inline bytes twice, they are kept in the message's part and cut out of the item.
 * For example, "data:image/png;base64,iVBOR..." is left in the item as "data:image/png;base64,".
 */

import { create } from "@bufbuild/protobuf";
import type { protocol } from "@openai/agents";
import { type Media, MediaSchema } from "../gen/memorystore/v1/message_pb.js";
import { base64 } from "../json.js";

export type Content =
  protocol.UserContent | protocol.AssistantContent | protocol.ToolCallOutputContent;

type Fields = Record<string, unknown>;

const DATA_URL_PREFIX = /^data:([^,]*);base64,/;

/** Finds the string with the media: `content.image`, say, or the nested `content.image.url`. */
function locate(content: Content): { holder: Fields; key: string } | undefined {
  const find = (holder: Fields, keys: string[]) => keys.find((key) => holder[key] !== undefined);
  const outer = find(content, ["image", "file", "audio"]);
  if (outer === undefined) return undefined;
  const value = (content as Fields)[outer] as string | Fields;
  if (typeof value === "string") return { holder: content, key: outer };
  const inner = find(value, ["data", "url", "id", "fileId"]);
  return inner === undefined ? undefined : { holder: value, key: inner };
}

/** Returns a content's media, and cuts inline bytes from the content. */
export function takeMedia(content: Content): Media {
  const media = create(MediaSchema, { mimeType: defaultMimeType(content) });
  const place = locate(content);
  if (!place) return media;
  const { holder, key } = place;
  const value = String(holder[key]);
  const [prefix = "", mimeType] = DATA_URL_PREFIX.exec(value) ?? [];
  media.mimeType = String(holder.mediaType || mimeType || media.mimeType);
  media.name = String(holder.filename ?? (content as Fields).filename ?? "");
  if (key === "id" || key === "fileId") {
    media.source = { case: "fileId", value };
  } else if (key === "url" || (!prefix && value.includes(":"))) {
    media.source = { case: "uri", value };
  } else {
    const base64 = value.slice(prefix.length);
    const data = Buffer.from(base64, "base64");
    media.source = { case: "data", value: data };
    // Wrapped or unpadded base64 could not be restored exactly, so it is not cut out of the item.
    if (data.toString("base64") === base64) holder[key] = prefix;
  }
  return media;
}

/** Puts back the inline bytes that {@link takeMedia} cut out. */
export function restoreMedia(content: Content, { source }: Media): void {
  const place = locate(content);
  if (!place || source.case !== "data") return;
  const value = String(place.holder[place.key]);
  if (value.replace(DATA_URL_PREFIX, "") === "")
    place.holder[place.key] = value + base64(source.value);
}

/** Another writer's media as model input. On audio the SDK's Responses model would throw. */
export function toInput(media: Media): protocol.ToolCallStructuredOutput {
  const { mimeType, name, source } = media;
  if (source.case === undefined || mimeType.startsWith("audio/")) {
    return { type: "input_text", text: placeholder(media) };
  }
  const reference =
    source.case === "data"
      ? `data:${mimeType};base64,${base64(source.value)}`
      : source.case === "fileId"
        ? { id: source.value }
        : source.value;
  if (mimeType.startsWith("image/")) return { type: "input_image", image: reference };
  if (source.case === "data")
    return { type: "input_file", file: reference, filename: name || "file" };
  return { type: "input_file", file: source.case === "uri" ? { url: source.value } : reference };
}

/** The text that stands for media which the model cannot be given. A window has the same words. */
export function placeholder({ mimeType, name }: Media): string {
  const what = /^(image|audio|video)\//.exec(mimeType)?.[1] ?? "file";
  return name ? `[${what} left out: ${name}]` : `[${what} left out]`;
}

function defaultMimeType(content: Content): string {
  if (content.type === "image" || content.type === "input_image") return "image/*";
  if (content.type === "audio")
    return `audio/${content.format === "mp3" ? "mpeg" : (content.format ?? "*")}`;
  return "application/octet-stream";
}

import { isAnyArrayBuffer, isDataView, isUint8Array } from "node:util/types";

// JSON.stringify escapes a surrogate only if it has no partner. An escaped backslash is matched
// too, so that the letters after it are not taken for an escape.
const LONE_SURROGATE = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g;

/** Serialises an SDK's object, with bytes as base64 and U+FFFD for half a surrogate pair. */
export function toJson(value: object): string {
  return mendJson(JSON.stringify(value, bytesAsBase64));
}

/** Replaces each half of a surrogate pair by U+FFFD, in text that JSON.stringify wrote. */
export function mendJson(json: string): string {
  return json.replace(LONE_SURROGATE, (match) => (match === "\\\\" ? match : "\ufffd"));
}

export function base64(bytes: ArrayBufferView): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
}

/** It reads `this[key]` because a Buffer's toJSON has already turned `value` into a plain object. */
function bytesAsBase64(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key];
  if (isAnyArrayBuffer(original)) return base64(new Uint8Array(original));
  return isUint8Array(original) || isDataView(original) ? base64(original) : value;
}

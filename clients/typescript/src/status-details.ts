// A failed call's details are messages inside a google.rpc.Status. Only three field numbers are
// needed to reach them, so they are read directly rather than with generated code.

import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { AnySchema, DurationSchema } from "@bufbuild/protobuf/wkt";

const STATUS_DETAILS = 3;
const ERROR_INFO_REASON = 1;
const RETRY_INFO_DELAY = 1;

/** The reason in an encoded status's ErrorInfo. */
export function reasonOf(status: Uint8Array): string | undefined {
  const info = detailOf(status, "google.rpc.ErrorInfo");
  const [reason] = info ? fieldValues(info, ERROR_INFO_REASON) : [];
  return reason && new TextDecoder().decode(reason);
}

/** The delay in an encoded status's RetryInfo, rounded up to whole milliseconds. */
export function retryDelayMsOf(status: Uint8Array): number | undefined {
  const info = detailOf(status, "google.rpc.RetryInfo");
  if (!info) return undefined;
  const [delay = new Uint8Array()] = fieldValues(info, RETRY_INFO_DELAY);
  const { seconds, nanos } = fromBinary(DurationSchema, delay);
  return Math.max(Number(seconds) * 1000 + Math.ceil(nanos / 1e6), 0);
}

function detailOf(status: Uint8Array, typeName: string): Uint8Array | undefined {
  return fieldValues(status, STATUS_DETAILS)
    .map((detail) => fromBinary(AnySchema, detail))
    .find((detail) => detail.typeUrl.endsWith(`/${typeName}`))?.value;
}

/** The bytes of each occurrence of a length-delimited field in an encoded message. */
function fieldValues(message: Uint8Array, field: number): Uint8Array[] {
  const values = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len; ) {
    const [number, wireType] = reader.tag();
    if (number === field) values.push(reader.bytes());
    else reader.skip(wireType, number);
  }
  return values;
}

import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { AnySchema } from "@bufbuild/protobuf/wkt";
import { status as Code, type ServiceError } from "@grpc/grpc-js";

export { Code };

/**
 * Why a call was refused. A later server may give others. SERVER_LACKS_FEATURE is the client's own:
 * the request sets a field that the server is too old to know, and would ignore.
 */
export type Reason =
  | "INVALID_FIELD"
  | "LIMIT_EXCEEDED"
  | "REQUEST_ID_REUSED"
  | "ETAG_MISMATCH"
  | "OWNER_MISMATCH"
  | "OWNER_REQUIRED"
  | "CONVERSATION_NOT_FOUND"
  | "MESSAGE_NOT_FOUND"
  | "CONVERSATION_EXISTS"
  | "INVALID_CREDENTIAL"
  | "NOT_ALLOWED"
  | "STORAGE_FULL"
  | "OVERLOADED"
  | "STORAGE_UNAVAILABLE"
  | "SERVER_LACKS_FEATURE";

/** A failed call. */
export class MemoryStoreError extends Error {
  override readonly name = "MemoryStoreError";
  /** The server that was called. */
  readonly address: string;
  /** The gRPC code: UNAVAILABLE, not DEADLINE_EXCEEDED, if the server was down to the end. */
  readonly code: Code;
  /** Undefined if the error is gRPC's own, such as a timeout. */
  readonly reason: Reason | undefined;

  constructor(
    message: string,
    options: { address: string; code: Code; reason?: Reason | undefined; cause?: unknown },
  ) {
    const { address, code, reason } = options;
    const kind = reason ? `${Code[code]} (${reason})` : Code[code];
    super(`MemoryStore at ${address}: ${kind}: ${message}`, options);
    this.address = address;
    this.code = code;
    this.reason = reason;
  }
}

/** Translates an error of grpc-js, and leaves any other as it is. */
export function translate(error: unknown, address: string): unknown {
  if (!(error instanceof Error && "details" in error && "metadata" in error)) return error;
  const { code, details, metadata } = error as ServiceError;
  const [status] = metadata.get("grpc-status-details-bin");
  const reason = status instanceof Uint8Array ? reasonOf(status) : undefined;
  return new MemoryStoreError(details, { address, code, reason, cause: error });
}

export function hasCode(error: unknown, ...codes: Code[]): error is MemoryStoreError {
  return error instanceof MemoryStoreError && codes.includes(error.code);
}

// The reason is in a google.rpc.ErrorInfo, inside a google.rpc.Status. Only these two field numbers
// are needed to reach it, so they are read directly rather than with generated code.
const STATUS_DETAILS = 3;
const ERROR_INFO_REASON = 1;

function reasonOf(status: Uint8Array): Reason | undefined {
  const info = fieldValues(status, STATUS_DETAILS)
    .map((detail) => fromBinary(AnySchema, detail))
    .find((detail) => detail.typeUrl.endsWith("/google.rpc.ErrorInfo"));
  const [reason] = info ? fieldValues(info.value, ERROR_INFO_REASON) : [];
  return reason && (new TextDecoder().decode(reason) as Reason);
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

import { status as Code, type ServiceError } from "@grpc/grpc-js";
import { reasonOf, retryDelayMsOf } from "./status-details.js";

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
  | "VERSION_MISMATCH"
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
  | "DATA_DAMAGED"
  | "ENGINE_LACKS_FEATURE"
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
  /** How long an overloaded server asked the client to wait. Undefined if it did not. */
  readonly retryAfterMs: number | undefined;

  constructor(
    message: string,
    options: {
      address: string;
      code: Code;
      reason?: Reason | undefined;
      retryAfterMs?: number | undefined;
      cause?: unknown;
    },
  ) {
    const { address, code, reason } = options;
    const kind = reason ? `${Code[code]} (${reason})` : Code[code];
    super(`MemoryStore at ${address}: ${kind}: ${message}`, options);
    this.address = address;
    this.code = code;
    this.reason = reason;
    this.retryAfterMs = options.retryAfterMs;
  }
}

/** Translates an error of grpc-js, and leaves any other as it is. */
export function translate(error: unknown, address: string): unknown {
  if (!(error instanceof Error && "details" in error && "metadata" in error)) return error;
  const { code, details, metadata } = error as ServiceError;
  const [trailer] = metadata.get("grpc-status-details-bin");
  const status = trailer instanceof Uint8Array ? trailer : new Uint8Array();
  const reason = reasonOf(status) as Reason | undefined;
  const retryAfterMs = code === Code.RESOURCE_EXHAUSTED ? retryDelayMsOf(status) : undefined;
  return new MemoryStoreError(details, { address, code, reason, retryAfterMs, cause: error });
}

export function hasCode(error: unknown, ...codes: Code[]): error is MemoryStoreError {
  return error instanceof MemoryStoreError && codes.includes(error.code);
}

/**
 * Sizes a window whose request leaves `maxBytes` unset. The server's default suits a plain stub,
 * and leaves no room for a few photos. So the client asks for as much as it can receive.
 */

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { ChannelOptions } from "@grpc/grpc-js";
import { WindowOptionsSchema } from "./gen/memorystore/v1/window_pb.js";

// The server makes no window larger than this.
const MOST_BYTES = 64 << 20;
// A response holds the conversation's details beside the window, so this much is left free.
const RESPONSE_MARGIN = 512 << 10;
const GRPC_DEFAULT_LIMIT = 4 << 20;
const GRPC_NO_LIMIT = -1;

/** The size of the largest window that a channel with these options can receive. */
export function windowBytes(channelOptions: ChannelOptions): number {
  const limit = channelOptions["grpc.max_receive_message_length"] ?? GRPC_DEFAULT_LIMIT;
  if (limit === GRPC_NO_LIMIT) return MOST_BYTES;
  return Math.floor(Math.min(MOST_BYTES, limit - Math.min(RESPONSE_MARGIN, limit / 8)));
}

/** Returns a copy of the request in which `maxBytes` is set. The caller's own value is kept. */
export function withMaxBytes<
  Request extends { windowOptions?: MessageInitShape<typeof WindowOptionsSchema> },
>(request: Request, bytes: number): Request {
  const options = create(WindowOptionsSchema, request.windowOptions);
  return { ...request, windowOptions: { ...options, maxBytes: options.maxBytes ?? bytes } };
}

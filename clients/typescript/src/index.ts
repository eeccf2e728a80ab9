export { MemoryStoreClient } from "./client.js";
export { Code, MemoryStoreError, type Reason } from "./errors.js";
export * from "./gen/memorystore/v1/conversation_pb.js";
export * from "./gen/memorystore/v1/memory_store_pb.js";
export * from "./gen/memorystore/v1/message_pb.js";
export * from "./gen/memorystore/v1/window_pb.js";
export * from "./messages.js";
export type { CallOptions, ClientOptions } from "./options.js";
export type { Stub } from "./stub.js";

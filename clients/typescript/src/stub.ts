import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { MemoryStore } from "./gen/memorystore/v1/memory_store_pb.js";
import type { Config } from "./options.js";

type Methods = typeof MemoryStore.method;
export type MethodName = keyof Methods;
export type Request<Name extends MethodName> = MessageInitShape<Methods[Name]["input"]>;
export type Response<Name extends MethodName> = MessageShape<Methods[Name]["output"]>;

interface Unary<In, Out> {
  (request: In, callback: grpc.requestCallback<Out>): grpc.ClientUnaryCall;
  (
    request: In,
    options: grpc.CallOptions,
    callback: grpc.requestCallback<Out>,
  ): grpc.ClientUnaryCall;
}

type Streaming<In, Out> = (
  request: In,
  options?: grpc.CallOptions,
) => grpc.ClientReadableStream<Out>;

/** A plain grpc-js client of the service. */
export type Stub = grpc.Client & {
  [Name in MethodName]: Methods[Name]["methodKind"] extends "unary"
    ? Unary<Request<Name>, Response<Name>>
    : Streaming<Request<Name>, Response<Name>>;
};

/** Describes an RPC to grpc-js, with protobuf-es as its encoder and decoder. */
export function defineMethod(method: DescMethod): grpc.MethodDefinition<object, object> {
  const encoder = (schema: DescMessage) => (message: object) =>
    Buffer.from(toBinary(schema, create(schema, { ...message })));
  // Decoding a Buffer would make every bytes field a Buffer too, so it is viewed as a Uint8Array.
  const decoder = (schema: DescMessage) => (bytes: Buffer) =>
    fromBinary(schema, new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length));
  return {
    path: `/${method.parent.typeName}/${method.name}`,
    requestStream: false,
    responseStream: method.methodKind === "server_streaming",
    requestSerialize: encoder(method.input),
    requestDeserialize: decoder(method.input),
    responseSerialize: encoder(method.output),
    responseDeserialize: decoder(method.output),
  };
}

export function createStub({ address, token, credentials, channelOptions }: Config): Stub {
  const service = Object.fromEntries(
    MemoryStore.methods.map((method) => [method.localName, defineMethod(method)]),
  );
  const Client = grpc.makeGenericClientConstructor(service, MemoryStore.typeName);
  const interceptors = token ? [bearer(token)] : [];
  return new Client(address, credentials, {
    ...channelOptions,
    interceptors,
  }) as grpc.Client as Stub;
}

// Unlike call credentials, an interceptor also works without TLS, for a server on loopback.
function bearer(token: string): grpc.Interceptor {
  return (options, nextCall) =>
    new grpc.InterceptingCall(nextCall(options), {
      start(metadata, listener, next) {
        metadata.set("authorization", `Bearer ${token}`);
        next(metadata, listener);
      },
    });
}

import type { TestContext } from "node:test";
import { promisify } from "node:util";
import { create, type DescMethod, fromBinary, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { AnySchema, DurationSchema } from "@bufbuild/protobuf/wkt";
import * as grpc from "@grpc/grpc-js";
import { type Code, MemoryStore } from "@memorystore/client";

/** A step of a script that ends the call, with a RetryInfo if it has a delay. */
export function failure(code: Code, delayMs?: number): Error {
  const metadata = new grpc.Metadata();
  if (delayMs !== undefined) {
    const delay = { seconds: BigInt(Math.floor(delayMs / 1000)), nanos: (delayMs % 1000) * 1e6 };
    const value = field(1, toBinary(DurationSchema, create(DurationSchema, delay)));
    const info = create(AnySchema, { typeUrl: "type.googleapis.com/google.rpc.RetryInfo", value });
    metadata.set("grpc-status-details-bin", Buffer.from(field(3, toBinary(AnySchema, info))));
  }
  return Object.assign(new Error("scripted"), { code, metadata });
}

function field(number: number, bytes: Uint8Array): Uint8Array {
  return new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(bytes).finish();
}

/** Starts a server that takes its steps in turn. A step is a response or a `failure`. */
export async function startScript(t: TestContext, ...steps: object[]) {
  const requests: Record<string, unknown>[] = [];
  const times: number[] = [];
  const record = (request: object) => {
    requests.push({ ...request });
    times.push(performance.now());
  };
  const unary: grpc.handleUnaryCall<object, object> = ({ request }, answer) => {
    record(request);
    const step = steps.shift();
    if (step instanceof Error) answer(step);
    else answer(null, step);
  };
  const stream: grpc.handleServerStreamingCall<object, object> = (call) => {
    record(call.request);
    for (let step = steps.shift(); step; step = steps.shift()) {
      if (step instanceof Error) return void call.emit("error", step);
      call.write(step);
    }
  };
  const server = new grpc.Server();
  t.after(() => server.forceShutdown());
  for (const { name, input, output, methodKind } of MemoryStore.methods as DescMethod[]) {
    server.register(
      `/${MemoryStore.typeName}/${name}`,
      methodKind === "unary" ? unary : stream,
      (response: object) => Buffer.from(toBinary(output, create(output, { ...response }))),
      (bytes): object => fromBinary(input, bytes),
      methodKind === "unary" ? "unary" : "serverStream",
    );
  }
  const bind = promisify(server.bindAsync.bind(server));
  const port = await bind("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return { address: `127.0.0.1:${port}`, requests, times };
}

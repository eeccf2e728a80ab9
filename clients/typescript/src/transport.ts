import { setTimeout as sleep } from "node:timers/promises";
import { Backoff, fits } from "./backoff.js";
import { Code, hasCode, MemoryStoreError, translate } from "./errors.js";
import { Features, featuresNeededBy } from "./features.js";
import { MemoryStore } from "./gen/memorystore/v1/memory_store_pb.js";
import { type CallOptions, type Config, checkTimeout } from "./options.js";
import {
  createStub,
  defineMethod,
  type MethodName,
  type Request,
  type Response,
  type Stub,
} from "./stub.js";

const NAME_FIELDS = ["conversationId", "sourceConversationId", "owner"];

/** Makes gRPC calls with a deadline, retries, cancellation and typed errors. */
export class Transport {
  readonly stub: Stub;
  readonly address: string;
  closed = false;
  readonly #timeoutMs: number;
  readonly #calls = new Set<AbortController>();
  readonly #features: Features;

  constructor(config: Config) {
    this.stub = createStub(config);
    this.address = config.address;
    this.#timeoutMs = config.timeoutMs;
    this.#features = new Features(config.address);
  }

  close(): void {
    this.closed = true;
    for (const call of this.#calls) call.abort(this.#closedError());
    this.stub.close();
  }

  /** Makes a unary call. The check of the server's features shares its timeout and retries. */
  async unary<Name extends MethodName>(
    name: Name,
    request: Request<Name>,
    options: CallOptions = {},
  ): Promise<Response<Name>> {
    const wire = this.#encode(name, request);
    const needed = featuresNeededBy(request);
    const call = this.#begin(options);
    const attempt = async (deadline: number) => {
      if (needed.length > 0) {
        const ask = () =>
          this.#send<"getServerInfo">(call, this.#encode("getServerInfo", {}), deadline);
        await this.#features.require(needed, ask);
      }
      return this.#send<Name>(call, wire, deadline);
    };
    return this.#retry(call, attempt).finally(call.release);
  }

  /** Makes a streaming call. The timeout and the retries apply until its first event. */
  async *stream<Name extends MethodName>(
    name: Name,
    request: Request<Name>,
    options: CallOptions = {},
  ): AsyncGenerator<Response<Name>, void> {
    const wire = this.#encode(name, request);
    const call = this.#begin(options);
    const { signal } = call.controller;
    try {
      let { events, next } = await this.#retry(call, async () => {
        const stream = this.stub.makeServerStreamRequest(...wire);
        // Cancelling a stream emits an error, which would crash the process if nothing listened.
        call.attempt = stream.on("error", () => {});
        const events = stream[Symbol.asyncIterator]();
        return { events, next: await events.next() };
      });
      for (; !next.done; next = await events.next()) {
        yield next.value;
        signal.throwIfAborted();
      }
    } catch (error) {
      throw signal.aborted ? signal.reason : translate(error, this.address);
    } finally {
      call.attempt?.cancel();
      call.release();
    }
  }

  /** Waits between two calls. Like a call, it fails if the signal aborts or the client is closed. */
  async pause(ms: number, options: CallOptions = {}): Promise<void> {
    const call = this.#begin(options);
    const { signal } = call.controller;
    try {
      await sleep(ms, undefined, { signal });
    } catch {
      throw signal.reason;
    } finally {
      call.release();
    }
  }

  #encode(name: MethodName, request: object): Wire {
    // Encoding would turn half a surrogate pair into U+FFFD, and so make two names the same.
    for (const field of NAME_FIELDS) {
      const value: unknown = Reflect.get(request, field);
      if (typeof value === "string" && !value.isWellFormed()) {
        throw new MemoryStoreError(`${field} holds half of a surrogate pair`, {
          address: this.address,
          code: Code.INVALID_ARGUMENT,
          reason: "INVALID_FIELD",
        });
      }
    }
    return encode(name, request);
  }

  /** Makes one attempt at a unary call. */
  #send<Name extends MethodName>(call: Call, wire: Wire, deadline: number) {
    return new Promise<Response<Name>>((resolve, reject) => {
      call.controller.signal.throwIfAborted();
      call.attempt = this.stub.makeUnaryRequest(...wire, { deadline }, (error, response) =>
        error ? reject(translate(error, this.address)) : resolve(response as Response<Name>),
      );
    });
  }

  #begin({ signal, timeoutMs = this.#timeoutMs }: CallOptions): Call {
    checkTimeout(timeoutMs);
    signal?.throwIfAborted();
    if (this.closed) throw this.#closedError();
    // AbortSignal.any would be shorter, but on Node 20 it leaks through long-lived signals.
    const controller = new AbortController();
    const abort = () => controller.abort(signal?.reason);
    signal?.addEventListener("abort", abort);
    this.#calls.add(controller);
    const call: Call = {
      controller,
      timeoutMs,
      release: () => {
        signal?.removeEventListener("abort", abort);
        this.#calls.delete(controller);
      },
    };
    controller.signal.addEventListener("abort", () => call.attempt?.cancel());
    return call;
  }

  /**
   * Repeats an attempt for as long as the call lasts, while the server is unavailable, or refuses
   * and says when to try again.
   */
  async #retry<T>(call: Call, attempt: (deadline: number) => Promise<T>): Promise<T> {
    const { controller, timeoutMs } = call;
    const { signal } = controller;
    const deadline = Date.now() + timeoutMs;
    // If the time runs out during an outage, the outage's cause is reported, not the timeout.
    let outage: MemoryStoreError | undefined;
    const expire = () =>
      controller.abort(
        outage ?? this.#error(Code.DEADLINE_EXCEEDED, `no answer in ${timeoutMs} ms`),
      );
    const timer = setTimeout(expire, timeoutMs);
    const backoff = new Backoff();

    /** Returns how long to wait before the next attempt, or throws the call's final error. */
    const pauseAfter = (error: unknown): number => {
      if (hasCode(error, Code.RESOURCE_EXHAUSTED) && error.retryAfterMs !== undefined) {
        const { retryAfterMs } = error;
        const timeLeftMs = deadline - Date.now();
        if (fits(retryAfterMs, timeLeftMs)) return backoff.afterRefusal(retryAfterMs, timeLeftMs);
        // A refusal says that nothing changed, but an earlier attempt may have been applied.
        throw outage ? Object.assign(outage, { retryAfterMs }) : error;
      }
      if (hasCode(error, Code.CANCELLED) && !signal.aborted) {
        // gRPC cancels a call that reaches a server just as it stops.
        return pauseAfter(this.#error(Code.UNAVAILABLE, "the server cancelled the call"));
      }
      if (hasCode(error, Code.DEADLINE_EXCEEDED)) expire();
      if (!hasCode(error, Code.UNAVAILABLE)) throw error;
      outage = error;
      return backoff.afterOutage();
    };

    try {
      for (;;) {
        try {
          return await attempt(deadline);
        } catch (thrown) {
          await sleep(pauseAfter(translate(thrown, this.address)), undefined, { signal });
        }
      }
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(timer);
    }
  }

  #closedError(): MemoryStoreError {
    return this.#error(Code.CANCELLED, "the client is closed");
  }

  #error(code: Code, message: string): MemoryStoreError {
    return new MemoryStoreError(message, { address: this.address, code });
  }
}

/** A call in progress. Aborting `controller` ends it, and `release` removes its listener. */
interface Call {
  controller: AbortController;
  timeoutMs: number;
  attempt?: { cancel(): void };
  release(): void;
}

type Wire = ReturnType<typeof encode>;

/** Encodes once, so that every attempt sends the same bytes even if the caller's object changes. */
function encode(name: MethodName, request: object) {
  const { path, requestSerialize, responseDeserialize } = defineMethod(MemoryStore.method[name]);
  return [path, (bytes: Buffer) => bytes, responseDeserialize, requestSerialize(request)] as const;
}

import { randomUUID } from "node:crypto";
import { Backoff } from "./backoff.js";
import { Code, hasCode, MemoryStoreError } from "./errors.js";
import { type CallOptions, type ClientOptions, configure } from "./options.js";
import { pages } from "./paging.js";
import type { Request, Stub } from "./stub.js";
import { Transport } from "./transport.js";
import { warnOfNotes } from "./warnings.js";
import { windowBytes, withMaxBytes } from "./window-size.js";

/**
 * A connection to a MemoryStore server, made on the first call.
 *
 * A call is repeated until its timeout while the server is unavailable, or is overloaded and says
 * when to try again. A write without a `requestId` gets a random one. Every attempt carries the same
 * id, so the server applies the write once. Calls fail with a `MemoryStoreError`.
 *
 * A window whose `maxBytes` is unset may be as large as the client can receive. A request that
 * needs a feature which the server lacks is not sent, and fails with SERVER_LACKS_FEATURE. Each
 * note in a write's response is emitted as a process warning, named MemoryStoreWarning.
 */
export class MemoryStoreClient {
  readonly #transport: Transport;
  readonly #windowBytes: number;

  constructor(options: ClientOptions = {}) {
    const config = configure(options);
    this.#transport = new Transport(config);
    this.#windowBytes = windowBytes(config.channelOptions);
  }

  /** The server's `host:port`. */
  get address(): string {
    return this.#transport.address;
  }

  /** The grpc-js client underneath. It sends the token, but has no deadline, retries or checks. */
  get stub(): Stub {
    return this.#transport.stub;
  }

  /** Ends the connection and the calls that are using it. */
  close(): void {
    this.#transport.close();
  }

  /** Adds messages to the end of the log. With `windowOptions` it also returns the new window. */
  appendMessages(request: Request<"appendMessages">, options?: CallOptions) {
    const sized = request.windowOptions ? withMaxBytes(request, this.#windowBytes) : request;
    return this.#transport.unary("appendMessages", withRequestId(sized), options).then(warnOfNotes);
  }

  /** Returns what to send to the model. */
  getWindow(request: Request<"getWindow">, options?: CallOptions) {
    return this.#transport.unary("getWindow", withMaxBytes(request, this.#windowBytes), options);
  }

  /** Returns one page of the raw log. {@link messages} walks all pages. */
  listMessages(request: Request<"listMessages">, options?: CallOptions) {
    return this.#transport.unary("listMessages", request, options);
  }

  /** Edits or redacts one message in place. */
  updateMessage(request: Request<"updateMessage">, options?: CallOptions) {
    return this.#transport
      .unary("updateMessage", withRequestId(request), options)
      .then(warnOfNotes);
  }

  /** Replaces the whole content, or all that follows a sequence. */
  replaceMessages(request: Request<"replaceMessages">, options?: CallOptions) {
    return this.#transport
      .unary("replaceMessages", withRequestId(request), options)
      .then(warnOfNotes);
  }

  /** Removes messages from the log, or the system message, or the summary. */
  removeMessages(request: Request<"removeMessages">, options?: CallOptions) {
    return this.#transport.unary("removeMessages", withRequestId(request), options);
  }

  /** Stores a summary, which windows then show in place of the messages that it covers. */
  saveSummary(request: Request<"saveSummary">, options?: CallOptions) {
    return this.#transport.unary("saveSummary", withRequestId(request), options);
  }

  /**
   * Changes a conversation's state. If a change's `expectedVersion` is not its key's, this fails
   * with VERSION_MISMATCH and changes nothing.
   */
  updateState(request: Request<"updateState">, options?: CallOptions) {
    return this.#transport.unary("updateState", withRequestId(request), options);
  }

  /**
   * Returns entries of state by their keys, all as they were at one moment. If they hold more than
   * 3 MiB, `remainingKeys` names those that are left to ask for.
   */
  getState(request: Request<"getState">, options?: CallOptions) {
    return this.#transport.unary("getState", request, options);
  }

  /** Returns one page of state. {@link stateEntries} walks all pages. */
  listState(request: Request<"listState">, options?: CallOptions) {
    return this.#transport.unary("listState", request, options);
  }

  /** Returns a conversation's details, without its messages. */
  getConversation(request: Request<"getConversation">, options?: CallOptions) {
    return this.#transport.unary("getConversation", request, options);
  }

  /** Changes owner, title, metadata or settings. */
  updateConversation(request: Request<"updateConversation">, options?: CallOptions) {
    return this.#transport.unary("updateConversation", withRequestId(request), options);
  }

  /** Deletes a conversation with all that it holds. */
  deleteConversation(request: Request<"deleteConversation">, options?: CallOptions) {
    return this.#transport.unary("deleteConversation", withRequestId(request), options);
  }

  /** Copies a conversation to a new id. */
  forkConversation(request: Request<"forkConversation">, options?: CallOptions) {
    return this.#transport.unary("forkConversation", withRequestId(request), options);
  }

  /** Returns one page of conversations. {@link conversations} walks all pages. */
  listConversations(request: Request<"listConversations">, options?: CallOptions) {
    return this.#transport.unary("listConversations", request, options);
  }

  /** Returns one page of hits. {@link search} walks all pages. */
  searchMessages(request: Request<"searchMessages">, options?: CallOptions) {
    return this.#transport.unary("searchMessages", request, options);
  }

  /** Removes every conversation of an owner. */
  eraseOwner(request: Request<"eraseOwner">, options?: CallOptions) {
    return this.#transport.unary("eraseOwner", request, options);
  }

  /**
   * Returns the server's version and features, and what the credential may do. A server that is
   * older than this RPC answers UNIMPLEMENTED.
   */
  getServerInfo(request: Request<"getServerInfo"> = {}, options?: CallOptions) {
    return this.#transport.unary("getServerInfo", request, options);
  }

  /** Walks the raw log, fetching pages as they are needed. */
  async *messages(request: Request<"listMessages">, options?: CallOptions) {
    for await (const page of pages(request, (next) => this.listMessages(next, options))) {
      yield* page.messages;
    }
  }

  /** Walks a conversation's state in the order of its keys, fetching pages as they are needed. */
  async *stateEntries(request: Request<"listState">, options?: CallOptions) {
    for await (const page of pages(request, (next) => this.listState(next, options))) {
      yield* page.entries;
    }
  }

  /** Walks conversations, newest first, fetching pages as they are needed. */
  async *conversations(request: Request<"listConversations"> = {}, options?: CallOptions) {
    for await (const page of pages(request, (next) => this.listConversations(next, options))) {
      yield* page.conversations;
    }
  }

  /** Walks the hits of a search, newest first, fetching pages as they are needed. */
  async *search(request: Request<"searchMessages">, options?: CallOptions) {
    for await (const page of pages(request, (next) => this.searchMessages(next, options))) {
      yield* page.hits;
    }
  }

  /**
   * Streams every conversation of an owner. The first event must come within the timeout. An
   * export cannot resume, so an error after that ends it.
   */
  exportOwner(request: Request<"exportOwner">, options?: CallOptions) {
    return this.#transport.stream("exportOwner", request, options);
  }

  /**
   * Follows a conversation until the loop is left, the signal aborts or the server refuses. The
   * first event must come within the timeout. From then on the watch outlasts any outage or
   * overload, and resumes right after the last event.
   */
  async *watchConversation(request: Request<"watchConversation">, options?: CallOptions) {
    let backoff = new Backoff();
    for (let next = request; ; ) {
      let delayMs: number | undefined;
      try {
        for await (const event of this.#transport.stream("watchConversation", next, options)) {
          next = { ...request, afterEtag: event.conversation?.etag ?? "" };
          backoff = new Backoff();
          yield event;
        }
      } catch (error) {
        const started = next !== request;
        const stopped = this.#transport.closed || options?.signal?.aborted;
        // A server that shuts down cancels its streams.
        const outage = hasCode(error, Code.UNAVAILABLE, Code.CANCELLED, Code.DEADLINE_EXCEEDED);
        if (error instanceof MemoryStoreError) delayMs = error.retryAfterMs;
        if (!started || stopped || (!outage && delayMs === undefined)) throw error;
      }
      const pauseMs = delayMs === undefined ? backoff.afterOutage() : backoff.afterRefusal(delayMs);
      await this.#transport.pause(pauseMs, options);
    }
  }
}

function withRequestId<Write extends { requestId?: string }>(request: Write): Write {
  return { ...request, requestId: request.requestId || randomUUID() };
}

// Reads and writes one thread's entries, and remembers which of its nodes are stored.

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { MemoryStoreClient } from "../client.js";
import { Code, hasCode, MemoryStoreError } from "../errors.js";
import type { Conversation } from "../gen/memorystore/v1/conversation_pb.js";
import type { ChatMessage } from "../gen/memorystore/v1/message_pb.js";
import type { StateChangeSchema, StateEntry } from "../gen/memorystore/v1/state_pb.js";
import { checkOwner } from "../owner.js";
import type { Child } from "./nodes.js";
import { HEAD_KEY, type Head, nodeKey, put, referenceIn, textIn } from "./records.js";
import { Codec, Known, type Serde } from "./values.js";

export type Change = MessageInitShape<typeof StateChangeSchema>;

/** One call carries at most this many keys, and about this much data. */
export const KEYS_PER_CALL = 2000;
export const BYTES_PER_CALL = 2 << 20;
const FULL_PAGE = 200;
const MOST_CACHED_THREADS = 2000;
const MOST_CACHED_BYTES = 64 << 20;

/** Another process has written to the thread. What was being done must start again. */
export class ThreadChanged extends Error {}

/** One thread, as this process last saw it. Use it only within `attempt`. */
export class Thread {
  readonly client: MemoryStoreClient;
  readonly id: string;
  /** Undefined if nothing is stored. */
  head: Head | undefined;
  /** Replaced by an empty one whenever another process has removed nodes. */
  known = new Known();
  /** As of the last call. While its etag is current, so is `head`. */
  conversation: Conversation | undefined;
  #headVersion = "";
  #lastWork: Promise<unknown> = Promise.resolve();

  constructor(client: MemoryStoreClient, id: string) {
    this.client = client;
    this.id = id;
  }

  codec(serde: Serde): Codec {
    return new Codec(serde, this.known, (references) => this.fetch(references));
  }

  /** Waits for earlier work, and then calls `work` until no other write gets in its way. */
  attempt<Result>(work: (isRepeated: boolean) => Promise<Result>): Promise<Result> {
    const result = this.#lastWork.then(async () => {
      for (let isRepeated = false; ; isRepeated = true) {
        try {
          if (isRepeated || !this.conversation) await this.refresh();
          return await work(isRepeated);
        } catch (error) {
          if (!(error instanceof ThreadChanged || hasCode(error, Code.ABORTED))) throw error;
        }
      }
    });
    this.#lastWork = result.then(ignore, ignore);
    return result;
  }

  /** Reads the head again, and tells whether what was known to be stored still holds. */
  async refresh(): Promise<boolean> {
    const response = await this.client.getState({ conversationId: this.id, keys: [HEAD_KEY] });
    const [entry] = response.entries;
    const head: Head | undefined = entry && JSON.parse(textIn(entry));
    const isSame = head?.generation === this.head?.generation;
    if (!isSame) this.known = new Known();
    this.head = head;
    this.#headVersion = entry?.version ?? "";
    this.conversation = response.conversation;
    return isSame;
  }

  /** Yields the entries under a prefix, from the highest key downwards. */
  async *entries(
    prefix: string,
    owner: string,
    { below = "", firstPage = FULL_PAGE } = {},
  ): AsyncGenerator<StateEntry> {
    const request = { conversationId: this.id, prefix, descending: true };
    for (let afterKey = below, pageSize = firstPage; ; pageSize = FULL_PAGE) {
      const page = await this.client.listState({ ...request, afterKey, pageSize });
      checkOwner(this.client, page.conversation, owner);
      if (page.conversation?.etag !== this.conversation?.etag && !(await this.refresh())) {
        throw new ThreadChanged();
      }
      yield* page.entries;
      if (!page.nextPageToken) return;
      afterKey = page.entries.at(-1)?.key ?? "";
    }
  }

  /** Adds nodes to those that are known, and returns all of those. */
  async fetch(references: Iterable<Child>): Promise<Map<Child, string>> {
    const { known, client } = this;
    const wanted = [...references].filter((each) => !known.nodes.has(each)).map(nodeKey);
    while (wanted.length > 0) {
      const keys = wanted.splice(0, KEYS_PER_CALL);
      const { entries, remainingKeys } = await client.getState({ conversationId: this.id, keys });
      for (const entry of entries) known.add(referenceIn(entry.key), textIn(entry));
      wanted.push(...remainingKeys);
      if (entries.length + remainingKeys.length === keys.length) continue;
      // The node may have been pruned or deleted since its record was read.
      if (!(await this.refresh())) throw new ThreadChanged();
      throw new MemoryStoreError(
        `a checkpoint of thread ${JSON.stringify(this.id)} lacks some of its data`,
        {
          address: client.address,
          code: Code.DATA_LOSS,
          reason: "DATA_DAMAGED",
        },
      );
    }
    return known.nodes;
  }

  /**
   * Stores a head together with changes and messages, and the nodes that they need. If the nodes are
   * too many for one write, some go ahead. Nothing refers to them until the last write.
   */
  async commit(
    codec: Codec,
    owner: string,
    head: Head,
    changes: Change[] = [],
    messages: ChatMessage[] = [],
  ): Promise<void> {
    let batch: Change[] = [];
    let size = 0;
    for (const [reference, node] of codec.unstoredNodes()) {
      if (batch.length === KEYS_PER_CALL || size >= BYTES_PER_CALL) {
        const { birth, generation } = head;
        await this.#send(owner, this.head ?? { birth, generation }, batch, []);
        batch = [];
        size = 0;
      }
      batch.push(put(nodeKey(reference), node));
      size += Buffer.byteLength(node);
    }
    await this.#send(owner, head, [...batch, ...changes], messages);
    codec.noteStored();
  }

  async #send(owner: string, head: Head, changes: Change[], messages: ChatMessage[]) {
    const stateChanges = [put(HEAD_KEY, JSON.stringify(head), this.#headVersion), ...changes];
    const request = { conversationId: this.id, owner, messages, stateChanges };
    const { conversation, stateVersions } = await this.client.appendMessages(request);
    this.head = head;
    this.#headVersion = stateVersions[0] ?? "";
    this.conversation = conversation;
  }
}

function ignore(): void {}

/** The threads that were used last, up to a number and an amount of memory. */
export class Threads {
  readonly #client: MemoryStoreClient;
  /** Each thread, oldest first, with the size that it had when it was last handed out. */
  readonly #threads = new Map<string, { thread: Thread; size: number }>();
  #size = 0;

  constructor(client: MemoryStoreClient) {
    this.#client = client;
  }

  get(id: string): Thread {
    const { thread, size } = this.#threads.get(id) ?? {
      thread: new Thread(this.#client, id),
      size: 0,
    };
    this.#threads.delete(id);
    this.#size += thread.known.size - size;
    for (const [oldId, old] of this.#threads) {
      if (this.#size <= MOST_CACHED_BYTES && this.#threads.size < MOST_CACHED_THREADS) break;
      this.#threads.delete(oldId);
      this.#size -= old.size;
    }
    this.#threads.set(id, { thread, size: thread.known.size });
    return thread;
  }
}

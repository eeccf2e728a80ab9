import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  type DeltaChannelHistory,
  getCheckpointId,
  type PendingWrite,
  type SerializerProtocol,
} from "@langchain/langgraph-checkpoint";
import type { MemoryStoreClient } from "../client.js";
import { checkOwner } from "../owner.js";
import { configOf, History } from "./history.js";
import { finishImport, importCheckpoint } from "./importing.js";
import { Incarnations, runOf } from "./incarnations.js";
import { checkpointsOf } from "./listing.js";
import { keepNewest } from "./pruning.js";
import { type Thread, Threads } from "./thread.js";
import { type Serde, serdeOf } from "./values.js";
import { writeCheckpoint, writeTask } from "./writing.js";

export interface MemoryStoreSaverOptions {
  /** Whose threads these are, or a function from a run's configuration to that. */
  owner?: string | ((config: RunnableConfig) => string) | undefined;
  /** Keep only this many of a thread's newest checkpoints. Unset: all. */
  keepLast?: number | undefined;
  /** The key of the graph's state whose messages are copied to the log. With null, nothing is. */
  messagesKey?: string | null | undefined;
  /** If this hides the text, as one that encrypts does, nothing is copied to the log. */
  serde?: SerializerProtocol | undefined;
}

/**
 * A LangGraph checkpointer that keeps each thread in the conversation of the same id, in space that
 * grows linearly, since each message is stored only once.
 *
 * The thread's present messages are also copied to the conversation's log, where other agents,
 * searches and the command line see them. Messages that others append stay in the log, and do not
 * enter the graph's state. Editing the log does not change any checkpoint.
 *
 * Make one saver and share it. It caches up to 64 MiB of the threads that it used last.
 */
export class MemoryStoreSaver extends BaseCheckpointSaver {
  readonly #client: MemoryStoreClient;
  readonly #owner: NonNullable<MemoryStoreSaverOptions["owner"]>;
  readonly #keepLast: number | undefined;
  readonly #messagesKey: string | null;
  readonly #threads: Threads;
  readonly #incarnations = new Incarnations();
  #probed: Serde | undefined;

  constructor(client: MemoryStoreClient, options: MemoryStoreSaverOptions = {}) {
    const { owner = "", keepLast, messagesKey = "messages", serde } = options;
    super(serde);
    if (keepLast !== undefined && !(keepLast >= 1)) {
      throw new RangeError(`keepLast must be at least 1, not ${keepLast}`);
    }
    this.#client = client;
    this.#owner = owner;
    this.#keepLast = keepLast;
    this.#messagesKey = messagesKey;
    this.#threads = new Threads(client);
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    if (config.configurable?.thread_id === undefined) return undefined;
    const history = await this.#history(config);
    const [namespace, id] = [namespaceIn(config), getCheckpointId(config)];
    return history.thread.attempt(async () => {
      const saved = await history.find(namespace, id);
      // A run begins by reading a checkpoint of its outermost graph.
      this.#incarnations.saw(history.thread, namespace ? undefined : runOf(config), saved?.id);
      return saved && history.tupleOf(saved);
    });
  }

  /** Lists a thread's checkpoints, newest first. With no thread, it lists each in turn. */
  async *list(
    config: RunnableConfig,
    { limit = Number.POSITIVE_INFINITY, before, filter }: CheckpointListOptions = {},
  ): AsyncGenerator<CheckpointTuple> {
    const namespace = config.configurable?.checkpoint_ns;
    const selection = {
      namespace,
      id: getCheckpointId(config),
      beforeId: before && getCheckpointId(before),
      filter,
    };
    let left = limit;
    if (left <= 0) return;
    for await (const history of this.#histories(config)) {
      for await (const saved of checkpointsOf(history, selection)) {
        yield saved;
        if (--left <= 0) return;
      }
    }
  }

  async put(
    config: RunnableConfig,
    given: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const history = await this.#history(config);
    const { thread } = history;
    const [namespace, parentId] = [namespaceIn(config), getCheckpointId(config) || undefined];
    const isFirst = !parentId && metadata.source === "input";
    const checkpoint = isFirst ? withOnlyWritten(given, newVersions) : given;
    const follows = Object.values(metadata.parents ?? {}).concat(parentId ?? []);
    await thread.attempt(async () => {
      if (this.#incarnations.isLate(thread, runOf(config), follows, checkpoint.id)) return;
      await writeCheckpoint(
        history,
        { namespace, parentId, checkpoint, metadata },
        this.#messagesKey,
      );
      this.#incarnations.saw(thread, runOf(config), checkpoint.id);
    });
    const count = this.#keepLast;
    if (count && !namespace) await thread.attempt(() => keepNewest(history, count));
    return configOf(thread.id, namespace, checkpoint.id);
  }

  async putWrites(
    config: RunnableConfig,
    writes: PendingWrite[],
    taskId: string,
    taskPath = "",
  ): Promise<void> {
    const history = await this.#history(config);
    const checkpointId = getCheckpointId(config);
    if (!checkpointId) throw new TypeError("config.configurable needs a checkpoint_id");
    const task = { namespace: namespaceIn(config), checkpointId, taskId, taskPath, writes };
    await history.thread.attempt(async (isRepeated) => {
      if (this.#incarnations.isLate(history.thread, runOf(config), [checkpointId])) return;
      await writeTask(history, task, isRepeated);
    });
  }

  override async getDeltaChannelHistory({
    config,
    channels,
  }: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    if (channels.length === 0) return {};
    const history = await this.#history(config);
    const namespace = namespaceIn(config);
    return history.thread.attempt(async () => {
      const target = await history.find(namespace, getCheckpointId(config));
      return history.deltas(history.lineage(namespace, target?.record.parentId), channels);
    });
  }

  /** Deletes the thread's conversation with all that it holds, other agents' messages too. */
  async deleteThread(threadId: string): Promise<void> {
    const thread = this.#threads.get(String(threadId));
    await thread.attempt(async () => {
      await thread.refresh();
      checkOwner(this.#client, thread.conversation, this.#fixedOwner);
      await this.#client.deleteConversation({ conversationId: thread.id });
      await thread.refresh();
    });
  }

  /**
   * Copies some or all threads from another saver, and returns how many checkpoints that was. It is
   * safe to repeat after an interruption. A function in `owner` is called with each thread's id,
   * and the metadata of its newest checkpoint, as the configuration.
   */
  async importThreads(source: BaseCheckpointSaver, threadIds?: Iterable<string>): Promise<number> {
    const ids = new Set(threadIds);
    if (!threadIds)
      for await (const { config } of source.list({})) ids.add(config.configurable?.thread_id);
    let count = 0;
    for (const thread_id of ids) {
      let history: History | undefined;
      for await (const saved of source.list({ configurable: { thread_id } })) {
        const { metadata } = saved;
        history ??= await this.#history({ configurable: { ...metadata, thread_id }, metadata });
        await importCheckpoint(history, saved);
        count++;
      }
      if (history) await finishImport(history, this.#messagesKey);
    }
    return count;
  }

  get #fixedOwner(): string {
    return typeof this.#owner === "string" ? this.#owner : "";
  }

  async #history(config: RunnableConfig, owner = this.#owner): Promise<History> {
    const id = config.configurable?.thread_id;
    if (id === undefined) throw new TypeError("config.configurable needs a thread_id");
    if (this.#probed?.serializer !== this.serde) this.#probed = await serdeOf(this.serde);
    const thread = this.#threads.get(String(id));
    return new History(
      thread,
      this.#probed,
      typeof owner === "string" ? owner : ownerBy(owner, config, thread),
    );
  }

  async *#histories(config: RunnableConfig): AsyncGenerator<History> {
    if (config.configurable?.thread_id !== undefined) {
      yield this.#history(config);
      return;
    }
    // A write moves a conversation to the start of the listing, so list them all first.
    const ids = [];
    for await (const { id } of this.#client.conversations({ owner: this.#fixedOwner }))
      ids.push(id);
    for (const thread_id of ids)
      yield this.#history({ configurable: { thread_id } }, this.#fixedOwner);
  }
}

function ownerBy(
  owner: (config: RunnableConfig) => string,
  config: RunnableConfig,
  thread: Thread,
) {
  try {
    const name: unknown = owner(config);
    if (typeof name === "string") return name;
    throw new TypeError(`the saver's owner function must return a string, not ${name}`);
  } catch (error) {
    // Having read a thread, LangGraph asks for its subgraphs and earlier checkpoints with
    // configurations of its own making, which have a namespace and lack the caller's keys.
    const isFollowUp = thread.head && config.configurable?.checkpoint_ns !== undefined;
    if (error instanceof TypeError && isFollowUp) return thread.conversation?.owner ?? "";
    throw error;
  }
}

function namespaceIn(config: RunnableConfig): string {
  return config.configurable?.checkpoint_ns ?? "";
}

/** In a thread's first checkpoint, LangGraph expects no value for a channel that is unwritten. */
function withOnlyWritten(checkpoint: Checkpoint, newVersions: ChannelVersions): Checkpoint {
  const written = Object.entries(checkpoint.channel_values).filter(([name]) => name in newVersions);
  return { ...checkpoint, channel_values: Object.fromEntries(written) };
}

// Finds a thread's checkpoints and their ancestors, and turns them into LangGraph's types.

import type { RunnableConfig } from "@langchain/core/runnables";
import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  compareWritesSortKeys,
  type DeltaChannelHistory,
  maxChannelVersion,
  TASKS,
} from "@langchain/langgraph-checkpoint";
import type { Child } from "./nodes.js";
import {
  CHECKPOINTS_PREFIX,
  checkpointPrefix,
  childrenIn,
  hasRecord,
  namespacePrefix,
  type Saved,
  type SavedCheckpoint,
  savedIn,
  type Write,
} from "./records.js";
import type { Thread } from "./thread.js";
import type { Serde } from "./values.js";

/** The newest checkpoint and its writes usually fit a page of this size. */
const SHORT_PAGE = 4;
/** This sorts after the rest of any key of a checkpoint. */
const AFTER_ITS_KEYS = "~";
/** Before this version of its checkpoints, LangGraph looked for sends in the parent's writes. */
const VERSION_WITH_SENDS = 4;

export function configOf(
  thread_id: string,
  checkpoint_ns: string,
  checkpoint_id: string,
): RunnableConfig {
  return { configurable: { thread_id, checkpoint_ns, checkpoint_id } };
}

/** The delta channels for which a checkpoint needs its ancestors. */
export function deltaChannelsIn(metadata: CheckpointMetadata): string[] {
  return Object.keys(metadata.counters_since_delta_snapshot ?? {});
}

/** Reads one thread for one call of the saver. Use it within `Thread.attempt`. */
export class History {
  readonly thread: Thread;
  readonly serde: Serde;
  readonly owner: string;

  constructor(thread: Thread, serde: Serde, owner: string) {
    this.thread = thread;
    this.serde = serde;
    this.owner = owner;
  }

  /** Returns the checkpoint with an id or, without one, the namespace's newest. */
  async find(namespace: string, id?: string): Promise<SavedCheckpoint | undefined> {
    const found = id
      ? this.#saved(checkpointPrefix(namespace, id))
      : this.#saved(namespacePrefix(namespace), { firstPage: SHORT_PAGE });
    for await (const saved of found) if (hasRecord(saved) && (!id || saved.id === id)) return saved;
    return undefined;
  }

  /** Returns up to `count` of a namespace's checkpoints, newest first. */
  async page(namespace: string, beforeId: string | undefined, count: number) {
    const below = beforeId ? checkpointPrefix(namespace, beforeId) : "";
    const page: SavedCheckpoint[] = [];
    for await (const saved of this.#saved(namespacePrefix(namespace), { below })) {
      if (hasRecord(saved) && page.push(saved) === count) break;
    }
    return page;
  }

  /** Returns all that is saved, newest first, also writes that lack their checkpoint. */
  async everything(): Promise<Saved[]> {
    const all = [];
    for await (const saved of this.#saved(CHECKPOINTS_PREFIX)) all.push(saved);
    return all.sort((a, b) => (a.id < b.id ? 1 : -1));
  }

  /** Yields a checkpoint, then its parent, and so on. A parent's id is the lower one. */
  async *lineage(namespace: string, id: string | undefined): AsyncGenerator<SavedCheckpoint> {
    if (!id) return;
    const below = checkpointPrefix(namespace, id) + AFTER_ITS_KEYS;
    let wanted: string | undefined = id;
    for await (const saved of this.#saved(namespacePrefix(namespace), { below })) {
      if (!wanted || saved.id < wanted) return;
      if (saved.id === wanted && hasRecord(saved)) {
        yield saved;
        wanted = saved.record.parentId;
      }
    }
  }

  #saved(prefix: string, paging?: { below?: string; firstPage?: number }) {
    return savedIn(this.thread.entries(prefix, this.owner, paging));
  }

  async metadataOf({ record }: SavedCheckpoint): Promise<CheckpointMetadata> {
    return (await this.#decoded([record.metadata]))[0] as CheckpointMetadata;
  }

  async tupleOf(saved: SavedCheckpoint): Promise<CheckpointTuple> {
    const { namespace, parentId, values } = saved.record;
    await this.thread.codec(this.serde).fetchAll(childrenIn(saved));
    const [checkpoint] = (await this.#decoded([saved.record.checkpoint])) as [Checkpoint];
    const decoded = await this.#decoded(Object.values(values));
    checkpoint.channel_values = Object.fromEntries(
      Object.keys(values).map((k, at) => [k, decoded[at]]),
    );
    if (checkpoint.v < VERSION_WITH_SENDS && parentId) {
      await this.#addSends(checkpoint, namespace, parentId);
    }
    return {
      config: configOf(this.thread.id, namespace, saved.id),
      checkpoint,
      metadata: await this.metadataOf(saved),
      ...(parentId && { parentConfig: configOf(this.thread.id, namespace, parentId) }),
      pendingWrites: await this.#pending(inOrder(saved.writes)),
    };
  }

  /** Returns each channel's value in the nearest ancestor that has one, and later writes. */
  async deltas(
    ancestors: AsyncIterable<SavedCheckpoint> | SavedCheckpoint[],
    channels: string[],
  ): Promise<Record<string, DeltaChannelHistory>> {
    const found = channels.map((channel) => ({ channel, writes: [] as Write[][], seed: "" }));
    for await (const { record, writes } of ancestors) {
      for (const each of found.filter(({ seed }) => !seed)) {
        each.writes.push(inOrder(writes).filter((write) => write[3] === each.channel));
        if (Object.hasOwn(record.values, each.channel))
          each.seed = record.values[each.channel] ?? "";
      }
      if (found.every(({ seed }) => seed)) break;
    }
    const histories: [string, DeltaChannelHistory][] = [];
    for (const { channel, writes, seed } of found) {
      const start = seed && { seed: (await this.#decoded([seed]))[0] };
      histories.push([channel, { writes: await this.#pending(writes.reverse().flat()), ...start }]);
    }
    return Object.fromEntries(histories);
  }

  async #addSends(checkpoint: Checkpoint, namespace: string, parentId: string): Promise<void> {
    const writes = inOrder((await this.find(namespace, parentId))?.writes ?? []);
    const sends = writes.filter((write) => write[3] === TASKS).map((write) => write[4]);
    const versions = Object.values(checkpoint.channel_versions);
    checkpoint.channel_values[TASKS] = await this.#decoded(sends);
    checkpoint.channel_versions[TASKS] = versions.length > 0 ? maxChannelVersion(...versions) : 1;
  }

  async #pending(writes: Write[]): Promise<CheckpointPendingWrite[]> {
    const values = await this.#decoded(writes.map((write) => write[4]));
    return writes.map(([, taskId, , channel], at) => [taskId, channel, values[at]]);
  }

  async #decoded(children: Child[]): Promise<unknown[]> {
    const codec = this.thread.codec(this.serde);
    await codec.fetchAll(children);
    return codec.decodeAll(children);
  }
}

/** Sorts writes into the order in which LangGraph applies them. */
function inOrder(writes: Write[]): Write[] {
  return writes.toSorted((a, b) => compareWritesSortKeys([a[0], a[1], a[2]], [b[0], b[1], b[2]]));
}

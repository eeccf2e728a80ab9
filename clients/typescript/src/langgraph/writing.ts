// The saver's two writes: a checkpoint, and a task's pending writes.

import {
  type Checkpoint,
  type CheckpointMetadata,
  type PendingWrite,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { deltaChannelsIn, type History } from "./history.js";
import { arrayIn, LogCopy } from "./log-copy.js";
import {
  type CheckpointRecord,
  checkpointKey,
  newHead,
  put,
  textIn,
  type Write,
  writesKey,
} from "./records.js";

export interface NewCheckpoint {
  namespace: string;
  parentId: string | undefined;
  checkpoint: Checkpoint;
  metadata: CheckpointMetadata;
}

export interface TaskWrites {
  namespace: string;
  checkpointId: string;
  taskId: string;
  taskPath: string;
  writes: PendingWrite[];
}

/** Stores a checkpoint. With `messagesKey`, the log gets the messages in that channel. */
export async function writeCheckpoint(
  history: History,
  { namespace, parentId, checkpoint, metadata }: NewCheckpoint,
  messagesKey: string | null,
): Promise<void> {
  const { thread, serde, owner } = history;
  if (thread.head && thread.known.nodes.size === 0 && parentId) {
    // Otherwise all that the parent has stored would be sent again.
    const parent = await history.find(namespace, parentId);
    if (parent) await history.tupleOf(parent);
  }
  const head = thread.head ?? newHead();
  const codec = thread.codec(serde);
  const log = new LogCopy(history, codec);
  const values = checkpoint.channel_values ?? {};
  let messages: unknown[] | undefined;
  if (messagesKey !== null && serde.writesJson && !namespace) {
    if (messagesKey in values || !deltaChannelsIn(metadata).includes(messagesKey)) {
      messages = arrayIn(values[messagesKey]);
    } else if (parentId) {
      messages = await log.replayed(head, messagesKey, parentId);
    }
  }
  const children = await codec.encodeItems(Object.values(values));
  const record: CheckpointRecord = {
    namespace,
    parentId,
    metadata: await codec.serialized(metadata),
    checkpoint: await codec.serialized({ ...checkpoint, channel_values: {} }),
    values: Object.fromEntries(Object.keys(values).map((name, at) => [name, children[at] ?? ""])),
  };
  const changes = [put(checkpointKey(namespace, checkpoint.id), JSON.stringify(record))];
  await (messages
    ? log.commit({ ...head, loggedAt: checkpoint.id }, messages, changes)
    : thread.commit(codec, owner, head, changes));
}

/**
 * Stores a task's writes. Unless `mayExist`, the commit fails if the task has written before.
 *
 * As in LangGraph's own savers, an ordinary write never replaces a stored one, since later
 * checkpoints may be built on that. An error, an interrupt or a resume value does.
 */
export async function writeTask(
  { thread, serde, owner }: History,
  { namespace, checkpointId, taskId, taskPath, writes }: TaskWrites,
  mayExist: boolean,
): Promise<void> {
  const key = writesKey(namespace, checkpointId, taskId);
  const request = { conversationId: thread.id, keys: [key] };
  const [entry] = mayExist ? (await thread.client.getState(request)).entries : [];
  const earlier: Write[] = entry ? JSON.parse(textIn(entry)) : [];
  const stored = new Map(earlier.map((write) => [write[2], write]));
  const codec = thread.codec(serde);
  for (const [number, [channel, value]] of writes.entries()) {
    const position = (Object.hasOwn(WRITES_IDX_MAP, channel) && WRITES_IDX_MAP[channel]) || number;
    if (position < 0 || !stored.has(position)) {
      stored.set(position, [taskPath, taskId, position, channel, await codec.encode(value)]);
    }
  }
  const change = put(key, JSON.stringify([...stored.values()]), entry?.version ?? "");
  await thread.commit(codec, owner, thread.head ?? newHead(), [change]);
}

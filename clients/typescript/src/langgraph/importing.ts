// Copies a thread's checkpoints as another saver lists them.

import {
  type CheckpointMetadata,
  type CheckpointTuple,
  type PendingWrite,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import type { History } from "./history.js";
import { type NewCheckpoint, writeCheckpoint, writeTask } from "./writing.js";

/** Stores one checkpoint with its writes. A thread's checkpoints may come in any order. */
export function importCheckpoint(history: History, saved: CheckpointTuple): Promise<void> {
  const checkpoint = asNew(saved);
  const { namespace } = checkpoint;
  const byTask = new Map<string, PendingWrite[]>();
  for (const [taskId, channel, value] of saved.pendingWrites ?? []) {
    const writes = byTask.get(taskId) ?? [];
    writes.push([channel, value]);
    byTask.set(taskId, writes);
  }
  return history.thread.attempt(async (isRepeated) => {
    for (const [number, [taskId, listed]] of [...byTask].entries()) {
      // A listing does not tell the tasks' paths, by which their writes are ordered. Their numbers
      // keep that order.
      const taskPath = String(number).padStart(8, "0");
      // Errors and interrupts are listed first, and must not push the others from their positions.
      const writes = listed.toSorted((a, b) => isSpecial(a) - isSpecial(b));
      const task = { namespace, checkpointId: saved.checkpoint.id, taskId, taskPath, writes };
      await writeTask(history, task, isRepeated);
    }
    await writeCheckpoint(history, checkpoint, null);
  });
}

/** Once all checkpoints are stored, this copies the newest one's messages to the log. */
export function finishImport(history: History, messagesKey: string | null): Promise<void> {
  return history.thread.attempt(async () => {
    const newest = await history.find("");
    if (newest) await writeCheckpoint(history, asNew(await history.tupleOf(newest)), messagesKey);
  });
}

function isSpecial([channel]: PendingWrite): number {
  return Number(Object.hasOwn(WRITES_IDX_MAP, channel));
}

function asNew({ config, parentConfig, checkpoint, metadata }: CheckpointTuple): NewCheckpoint {
  return {
    namespace: config.configurable?.checkpoint_ns ?? "",
    parentId: parentConfig?.configurable?.checkpoint_id,
    checkpoint,
    metadata: metadata ?? ({} as CheckpointMetadata),
  };
}

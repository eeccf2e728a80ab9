// Lists a thread's checkpoints lazily, so that only those that are asked for are decoded.

import { isDeepStrictEqual } from "node:util";
import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import type { History } from "./history.js";
import { hasRecord, type SavedCheckpoint } from "./records.js";

const CHECKPOINTS_PER_READ = 32;

export interface Selection {
  /** Undefined stands for all. */
  namespace?: string | undefined;
  id?: string | undefined;
  beforeId?: string | undefined;
  /** What a checkpoint's metadata must hold. */
  filter?: Record<string, unknown> | undefined;
}

/** Yields checkpoints, newest first. The thread is free for other calls between two of them. */
export async function* checkpointsOf(
  history: History,
  selection: Selection,
): AsyncGenerator<CheckpointTuple> {
  const { thread } = history;
  const { namespace, id, filter = {} } = selection;
  const wanted = Object.entries(filter);
  for (let { beforeId } = selection; ; ) {
    const [page, generation] = await thread.attempt(
      async () =>
        [await recordsOf(history, { namespace, id, beforeId }), thread.head?.generation] as const,
    );
    for (const listed of page) {
      if ((id && listed.id !== id) || (beforeId && listed.id >= beforeId)) continue;
      const tuple = await thread.attempt(async () => {
        // The checkpoint may have been pruned since the page was read.
        const isCurrent = generation === thread.head?.generation;
        const saved = isCurrent ? listed : await history.find(listed.record.namespace, listed.id);
        if (!saved) return undefined;
        const metadata: Record<string, unknown> = await history.metadataOf(saved);
        const isWanted = wanted.every(([key, value]) => isDeepStrictEqual(metadata[key], value));
        return isWanted ? history.tupleOf(saved) : undefined;
      });
      if (tuple) yield tuple;
    }
    if (namespace === undefined || page.length < CHECKPOINTS_PER_READ) return;
    beforeId = page.at(-1)?.id;
  }
}

async function recordsOf(
  history: History,
  { namespace, id, beforeId }: Selection,
): Promise<SavedCheckpoint[]> {
  if (namespace === undefined) return (await history.everything()).filter(hasRecord);
  if (!id) return history.page(namespace, beforeId, CHECKPOINTS_PER_READ);
  return [await history.find(namespace, id)].filter((saved) => saved !== undefined);
}

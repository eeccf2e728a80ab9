// Removes a thread's older checkpoints, and the nodes that only they needed.

import { deltaChannelsIn, type History } from "./history.js";
import { reachable } from "./nodes.js";
import {
  checkpointPrefix,
  childrenIn,
  hasRecord,
  namespacePrefix,
  nodeKey,
  randomId,
  type Saved,
} from "./records.js";
import { type Change, KEYS_PER_CALL, ThreadChanged } from "./thread.js";

/** A write may remove 10,000 keys by prefix, and a checkpoint has one for each of its tasks. */
const CHECKPOINTS_PER_CALL = 200;

export async function keepNewest(history: History, count: number): Promise<void> {
  const { thread, serde } = history;
  const { head } = thread;
  const saved = await history.everything();
  if (thread.head !== head) throw new ThreadChanged();
  const kept = await withNeededAncestors(newest(saved, count), saved, history);
  const removed = saved.filter((each) => !kept.has(each));
  if (!head || removed.length === 0) return;

  const fetch = (references: Iterable<string>) => thread.fetch(references);
  const roots = [...kept].flatMap(childrenIn).concat(head.logged ?? []);
  const live = await reachable(roots, fetch);
  await reachable(removed.flatMap(childrenIn), fetch);
  const dead = [...thread.known.nodes.keys()].filter((reference) => !live.has(reference));
  thread.known.keepOnly(live);

  // The records go first, newest to oldest, so that what a crash leaves behind can still be read.
  const changes: Change[] = [
    ...removed.map(
      ({ prefix }): Change => ({ key: prefix, action: { case: "removePrefix", value: true } }),
    ),
    ...dead.map(
      (each): Change => ({ key: nodeKey(each), action: { case: "remove", value: true } }),
    ),
  ];
  while (changes.length > 0) {
    const hasRecords = changes[0]?.action?.case === "removePrefix";
    const some = changes.splice(0, hasRecords ? CHECKPOINTS_PER_CALL : KEYS_PER_CALL);
    const generation = some.at(-1)?.action?.case === "remove" ? randomId() : head.generation;
    await thread.commit(thread.codec(serde), "", { ...head, generation }, some);
  }
}

/**
 * Returns the newest checkpoints of each namespace, but not the subgraphs that ran before the root's.
 * Each call of a subgraph has its own namespace, with a ":" before a task's id. A subgraph that
 * remembers its state from call to call has none, and is kept.
 */
function newest(saved: Saved[], count: number): Saved[] {
  const seen = new Map<string, number>();
  const kept = saved.filter((each) => {
    const namespace = each.prefix.slice(0, -each.id.length - 1);
    const before = seen.get(namespace) ?? 0;
    // Writes that are newer than those stay too, since their checkpoint may be on its way.
    seen.set(namespace, before + Number(hasRecord(each)));
    return before < count;
  });
  const oldest = kept.findLast(({ prefix }) => prefix.startsWith(namespacePrefix("")))?.id ?? "";
  return kept.filter(({ id, record }) => id >= oldest || record?.namespace.includes(":") === false);
}

/** Adds the ancestors that hold a delta channel's last snapshot, or the writes since. */
async function withNeededAncestors(chosen: Saved[], saved: Saved[], history: History) {
  const kept = new Set(chosen);
  const needs = new Map<string, string[]>();
  // Children come before their parents.
  for (const each of saved.filter(hasRecord)) {
    const own = kept.has(each) ? deltaChannelsIn(await history.metadataOf(each)) : [];
    const channels = new Set([...own, ...(needs.get(each.prefix) ?? [])]);
    if (channels.size > 0) kept.add(each);
    const { namespace, parentId, values } = each.record;
    if (!parentId) continue;
    const parent = checkpointPrefix(namespace, parentId);
    const unmet = [...channels].filter((channel) => !Object.hasOwn(values, channel));
    needs.set(parent, [...(needs.get(parent) ?? []), ...unmet]);
  }
  return kept;
}

// Keeps a run from bringing back a thread that was erased, deleted or has expired under it.
//
// A checkpoint holds all of a thread's messages, so one late write would undo an erasure. A thread
// that is removed and then created again under the same id is a new incarnation, with a new random
// `Head.birth`. The saver remembers in which incarnation each run began, and in which it saw each
// checkpoint. Once an incarnation has ended, it drops the writes of those runs, and any write that
// follows one of those checkpoints.

import { randomUUID } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import { warn } from "../warnings.js";
import type { Thread } from "./thread.js";

const MOST_REMEMBERED = 50_000;
/** In place of a birth, this marks a checkpoint of a run that has been warned. */
const ENDED = "ended";

const runIds = new WeakMap<object, string>();

/**
 * Returns an id for the `RunControl` of a call's run, which the run shares with all its subgraphs.
 * Checkpoints alone would not do. With the durability "exit", a run's last writes name only
 * checkpoints that the saver has not been given yet.
 */
export function runOf({ control }: RunnableConfig & { control?: object }): string | undefined {
  if (control && !runIds.has(control)) runIds.set(control, randomUUID());
  return control && runIds.get(control);
}

type Id = string | undefined;

export class Incarnations {
  /** The `Head.birth` under which a run or a checkpoint was seen, oldest first. */
  readonly #births = new Map<string, string | undefined>();

  /** Notes that some runs or checkpoints belong to the thread as it is now. */
  saw(thread: Thread, ...ids: Id[]): void {
    this.#note(thread, ids, thread.head?.birth);
  }

  /** Tells whether to drop a write that follows some checkpoints, and may itself be one. */
  isLate(thread: Thread, run: Id, follows: string[], checkpointId?: string): boolean {
    const births = [run, ...follows].flatMap((id) => this.#births.get(keyOf(thread, id)) ?? []);
    if (births.every((birth) => birth === thread.head?.birth)) return false;
    if (!births.includes(ENDED)) {
      const text = "it was erased, deleted or has expired during a run, whose rest is not stored";
      warn(thread.id, "CONVERSATION_NOT_FOUND", text);
    }
    this.#note(thread, [...follows, checkpointId], ENDED);
    return true;
  }

  #note(thread: Thread, ids: Id[], birth: string | undefined): void {
    for (const key of ids.filter(Boolean).map((id) => keyOf(thread, id))) {
      this.#births.delete(key);
      this.#births.set(key, birth);
    }
    for (const key of this.#births.keys()) {
      if (this.#births.size <= MOST_REMEMBERED) break;
      this.#births.delete(key);
    }
  }
}

function keyOf(thread: Thread, id: Id): string {
  return JSON.stringify([thread.id, id]);
}

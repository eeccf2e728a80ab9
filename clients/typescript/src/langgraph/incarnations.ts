// Keeps a run from bringing back a thread that was erased, deleted or has expired under it.
//
// A checkpoint holds all of a thread's messages, so one late write would undo an erasure. LangGraph
// does not tell a saver which run a write belongs to, but each write names the checkpoint that it
// follows. So the saver remembers in which incarnation of a thread it saw each checkpoint, and drops
// a write that follows one from an earlier incarnation.

import { warn } from "../warnings.js";
import type { Thread } from "./thread.js";

const MOST_REMEMBERED = 50_000;
/** In place of a checkpoint's id, this stands for whatever the thread's newest run may yet write. */
const NEWEST_RUN = "";
/** In place of a birth, this marks a run that has been warned. */
const ENDED = "ended";

export class Incarnations {
  /** The `Head.birth` under which a checkpoint was seen, oldest first. */
  readonly #births = new Map<string, string>();

  saw(thread: Thread, checkpointId: string): void {
    if (thread.head) this.#note(thread, [checkpointId, NEWEST_RUN], thread.head.birth);
  }

  /** Notes that a run starts from an empty thread, and so may create it. */
  sawNothing(thread: Thread): void {
    this.#births.delete(keyOf(thread, NEWEST_RUN));
  }

  /** Tells whether to drop a write that follows some checkpoints, and may itself be one. */
  isLate(thread: Thread, follows: string[], checkpointId?: string): boolean {
    const birthsOf = (ids: string[]) =>
      ids.flatMap((id) => this.#births.get(keyOf(thread, id)) ?? []);
    let births = birthsOf(follows);
    // A task's writes can overtake the checkpoint that they follow.
    if (follows.length > 0 && births.length === 0 && !thread.head) births = birthsOf([NEWEST_RUN]);
    if (births.every((birth) => birth === thread.head?.birth)) return false;
    if (!births.includes(ENDED)) {
      const text = "it was erased, deleted or has expired during a run, whose rest is not stored";
      warn(thread.id, "CONVERSATION_NOT_FOUND", text);
    }
    this.#note(thread, follows.concat(checkpointId ?? []), ENDED);
    return true;
  }

  #note(thread: Thread, checkpointIds: string[], birth: string): void {
    for (const key of checkpointIds.map((id) => keyOf(thread, id))) {
      this.#births.delete(key);
      this.#births.set(key, birth);
    }
    for (const key of this.#births.keys()) {
      if (this.#births.size <= MOST_REMEMBERED) break;
      this.#births.delete(key);
    }
  }
}

function keyOf(thread: Thread, checkpointId: string): string {
  return JSON.stringify([thread.id, checkpointId]);
}

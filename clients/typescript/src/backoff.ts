const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
// An attempt that is cut off by the deadline has an unknown outcome, which is worse than a refusal.
// So a refused call is repeated only if this much would be left after the server's delay.
const LEAST_TIME_TO_RETRY_MS = 100;

/** Whether a call has the time to wait for the server's delay and to try again. */
export function fits(delayMs: number, timeLeftMs: number): boolean {
  return delayMs + LEAST_TIME_TO_RETRY_MS <= timeLeftMs;
}

/** Pauses in milliseconds that grow exponentially, with jitter so that clients retry out of step. */
export class Backoff {
  #ceilingMs = FIRST_PAUSE_MS;

  afterOutage(): number {
    const pauseMs = (this.#ceilingMs * (1 + Math.random())) / 2;
    this.#ceilingMs = Math.min(2 * this.#ceilingMs, LONGEST_PAUSE_MS);
    return pauseMs;
  }

  /** The server's delay and some more, but at most half of the time that it leaves. */
  afterRefusal(delayMs: number, timeLeftMs = Number.POSITIVE_INFINITY): number {
    const extraMs = this.afterOutage() + (Math.random() * delayMs) / 2;
    return delayMs + Math.min(extraMs, (timeLeftMs - delayMs) / 2);
  }
}

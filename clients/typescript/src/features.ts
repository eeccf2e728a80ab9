import { Code, hasCode, MemoryStoreError } from "./errors.js";

/** The server features without which a field of this request would be ignored in silence. */
export function featuresNeededBy(request: object): string[] {
  const { keepSystemMessages, windowOptions, stateChanges, withState } = request as {
    keepSystemMessages?: boolean;
    windowOptions?: { provider?: string };
    stateChanges?: unknown[];
    withState?: boolean;
  };
  const needed = [];
  if (keepSystemMessages) needed.push("keep_system_messages");
  if (windowOptions?.provider) needed.push("window_provider");
  if (stateChanges?.length || withState) needed.push("state");
  return needed;
}

/**
 * What a server is known to support. A feature that it has is remembered. One that it lacks is
 * asked about each time, so that an upgrade is noticed.
 */
export class Features {
  readonly #address: string;
  readonly #known = new Set<string>();

  constructor(address: string) {
    this.#address = address;
  }

  /** Fails unless the server has all these features. `ask` calls GetServerInfo. */
  async require(needed: string[], ask: () => Promise<{ features: string[] }>): Promise<void> {
    if (needed.every((feature) => this.#known.has(feature))) return;
    try {
      for (const feature of (await ask()).features) this.#known.add(feature);
    } catch (error) {
      if (!hasCode(error, Code.UNIMPLEMENTED)) throw error;
    }
    const missing = needed.find((feature) => !this.#known.has(feature));
    if (missing === undefined) return;
    throw new MemoryStoreError(`the server lacks the feature ${missing}; upgrade the server`, {
      address: this.#address,
      code: Code.UNIMPLEMENTED,
      reason: "SERVER_LACKS_FEATURE",
    });
  }
}

// Cuts the values of a graph's state into nodes, and puts them together again.
//
// Arrays, plain objects and LangGraph's own wrappers are cut, and all else is a leaf. Every byte of
// a user's data passes through the saver's serializer, which may encrypt it. Such a serializer gives
// other bytes each time, so a leaf is first looked up by its fingerprint, which also spares
// serializing a long thread at every step.

import { BaseMessage } from "@langchain/core/messages";
import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import {
  type Child,
  childrenOf,
  digest,
  type Fetch,
  JOINED,
  LIST,
  NodeWriter,
  OPAQUE,
  REFERENCE,
  RUN,
  reachable,
  referencesIn,
  SHELL,
} from "./nodes.js";

const SHORT_TEXT = 80;
const LONGEST_FINGERPRINT = 200;
const WRAPPERS = ["Send", "DeltaSnapshot"];

/** What a process knows to be stored in one thread. */
export class Known {
  readonly nodes = new Map<Child, string>();
  /** The child that stands for a leaf, by the leaf's fingerprint. */
  readonly children = new Map<string, Child>();
  /** The messages that the serializer has loaded, to be copied. Loading one is far slower. */
  readonly messages = new Map<Child, BaseMessage>();
  /** About how much memory all that takes. */
  size = 0;

  add(reference: Child, node: string): void {
    this.nodes.set(reference, node);
    this.size += footprint(node);
  }

  keepOnly(live: Set<Child>): void {
    const isDead = (child: Child) => !referencesIn([child]).every((each) => live.has(each));
    for (const [reference, node] of this.nodes) {
      if (!live.has(reference) && this.nodes.delete(reference)) this.size -= footprint(node);
    }
    for (const [fingerprint, child] of this.children) {
      if (isDead(child)) this.children.delete(fingerprint);
    }
    for (const child of this.messages.keys()) if (isDead(child)) this.messages.delete(child);
  }
}

/** A node's text is usually held twice more, in a fingerprint and in a message. */
function footprint(node: string): number {
  return 3 * node.length + 300;
}

/** A serializer, and whether it writes readable JSON. One that encrypts does not. */
export interface Serde {
  serializer: SerializerProtocol;
  writesJson: boolean;
}

export async function serdeOf(serializer: SerializerProtocol): Promise<Serde> {
  const [type, data] = await serializer.dumpsTyped("readable");
  return { serializer, writesJson: type === "json" && textOf(data) === '"readable"' };
}

/** Encodes and decodes values for one read or write. `fetch` adds what it gets to `known`. */
export class Codec {
  readonly #serde: Serde;
  readonly #known: Known;
  readonly #fetch: Fetch;
  readonly #writer = new NodeWriter();
  /** Like `Known.children`, for leaves whose nodes may not be stored yet. */
  readonly #encoded = new Map<string, Child>();

  constructor(serde: Serde, known: Known, fetch: Fetch) {
    this.#serde = serde;
    this.#known = known;
    this.#fetch = fetch;
  }

  unstoredNodes(): [Child, string][] {
    return [...this.#writer.made].filter(([reference]) => !this.#known.nodes.has(reference));
  }

  /** Call this once the `unstoredNodes` have been stored. */
  noteStored(): void {
    for (const [reference, node] of this.unstoredNodes()) this.#known.add(reference, node);
    for (const [fingerprint, child] of this.#encoded) this.#known.children.set(fingerprint, child);
  }

  /** `within` holds the containers around the value. One that contains itself is not cut again. */
  async encode(value: unknown, within: unknown[] = []): Promise<Child> {
    if (!within.includes(value)) {
      if (Array.isArray(value) && !value.every(isSmall)) {
        return this.encodeList(await this.encodeItems(value, [...within, value]));
      }
      if (isCut(value) && Object.values(value).some((each) => holdsArray(each))) {
        return this.#encodeShell(value, [...within, value]);
      }
    }
    return this.#encodeLeaf(value);
  }

  async encodeItems(items: unknown[], within: unknown[] = []): Promise<Child[]> {
    const children = [];
    for (const item of items) children.push(await this.encode(item, within));
    return children;
  }

  encodeList(items: Child[]): Child {
    return this.#writer.list(items);
  }

  async #encodeShell(value: Record<string, unknown>, within: unknown[]): Promise<Child> {
    const taken = Object.entries(value).filter(([, each]) => holdsArray(each));
    const blanks = Object.fromEntries(taken.map(([key]) => [key, null]));
    const rest = Object.setPrototypeOf({ ...value, ...blanks }, Object.getPrototypeOf(value));
    const values = taken.map(([, each]) => each);
    return this.#writer.parent(SHELL, [
      await this.#encodeLeaf(rest),
      await this.#encodeLeaf(Object.keys(blanks)),
      this.encodeList(await this.encodeItems(values, within)),
    ]);
  }

  async #encodeLeaf(value: unknown): Promise<Child> {
    const fingerprint = fingerprintOf(value);
    const known =
      fingerprint && (this.#known.children.get(fingerprint) ?? this.#encoded.get(fingerprint));
    if (known) return known;
    const child = await this.serialized(value);
    if (fingerprint) this.#encoded.set(fingerprint, child);
    return child;
  }

  /** Encodes a value whole, and without looking it up. */
  async serialized(value: unknown): Promise<Child> {
    const [type, data] = await this.#serde.serializer.dumpsTyped(value);
    const writer = this.#writer;
    if (type === "json" && this.#serde.writesJson) return writer.json(textOf(data));
    const base64 = Buffer.from(data).toString("base64");
    return writer.parent(OPAQUE, [writer.text(type), writer.text(base64)]);
  }

  /** Fetches all that these children need, in as few calls as their trees have levels. */
  async fetchAll(children: Child[]): Promise<void> {
    const isAtHand = (each: Child) => this.#known.messages.has(each) || this.#writer.made.has(each);
    await reachable(children, this.#fetch, isAtHand);
  }

  /** The items of a list. Its nodes must have been fetched. */
  itemsOf(list: Child): Child[] {
    return childrenOf(this.#nodeOf(list)).flatMap((child) =>
      this.#nodeOf(child).startsWith(RUN) ? this.itemsOf(child) : child,
    );
  }

  /** Returns a new copy of a value. Its nodes must have been fetched. */
  async decode(child: Child): Promise<unknown> {
    const message = this.#known.messages.get(child);
    if (message) return copyOf(message);
    const node = this.#nodeOf(child);
    if (node.startsWith(LIST)) return this.decodeAll(this.itemsOf(child));
    if (node.startsWith(SHELL)) {
      const parts = (await this.decodeAll(childrenOf(node))) as [object, string[], unknown[]];
      const [rest, keys, values] = parts;
      // Assigning would take the key "__proto__" for the object's prototype.
      for (const [at, key] of keys.entries())
        Object.defineProperty(rest, key, { value: values[at] });
      return rest;
    }
    const value = await this.#load(node, child);
    const fingerprint = this.#writer.made.has(child) ? undefined : fingerprintOf(value);
    if (fingerprint) {
      this.#known.children.set(fingerprint, child);
      if (BaseMessage.isInstance(value)) this.#known.messages.set(child, copyOf(value));
    }
    return value;
  }

  async decodeAll(children: Child[]): Promise<unknown[]> {
    const values = [];
    for (const child of children) values.push(await this.decode(child));
    return values;
  }

  #load(node: string, child: Child): Promise<unknown> {
    const { serializer } = this.#serde;
    if (!node.startsWith(OPAQUE))
      return serializer.loadsTyped("json", Buffer.from(this.#text(child)));
    const [type = "", base64 = ""] = childrenOf(node).map((each) => this.#text(each));
    return serializer.loadsTyped(type, new Uint8Array(Buffer.from(base64, "base64")));
  }

  #text(child: Child): string {
    const node = this.#nodeOf(child);
    if (!node.startsWith(JOINED)) return node.slice(1);
    return this.itemsOf(child)
      .map((piece) => this.#text(piece))
      .join("");
  }

  #nodeOf(child: Child): string {
    if (!child.startsWith(REFERENCE)) return child;
    const node = this.#known.nodes.get(child) ?? this.#writer.made.get(child);
    if (node === undefined) throw new Error("a node was used before it was fetched");
    return node;
  }
}

function textOf(data: Uint8Array): string {
  return new TextDecoder().decode(data);
}

function isSmall(value: unknown): boolean {
  if (typeof value === "string") return value.length <= SHORT_TEXT;
  return value === null || typeof value !== "object";
}

function isPlainObject(value: unknown): value is Record<string, unknown> {
  return (
    typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype
  );
}

/** The serializer gives a meaning of its own to an object with the key `lc` or `toJSON`. */
function isCut(value: unknown): value is Record<string, unknown> {
  if (isPlainObject(value)) return !("lc" in value || "toJSON" in value);
  return WRAPPERS.includes((value as { lg_name?: string } | undefined)?.lg_name ?? "");
}

/** Tells whether a value is, or has near its top, an array that may go on growing. */
function holdsArray(value: unknown, depth = 4): boolean {
  if (Array.isArray(value)) return !value.every(isSmall);
  return depth > 0 && isCut(value) && Object.values(value).some((v) => holdsArray(v, depth - 1));
}

/** Returns text that only equal values share, if the value holds only JSON data and messages. */
function fingerprintOf(value: unknown): string | undefined {
  const parts: string[] = [];
  const add = (each: unknown, depth: number): boolean => {
    if (typeof each === "string") return parts.push(`${each.length}"`, each) > 0;
    if (each === null || !["object", "function", "symbol"].includes(typeof each)) {
      return parts.push(`${typeof each} ${each};`) > 0;
    }
    const isMessage = BaseMessage.isInstance(each);
    if (depth > 50 || !(Array.isArray(each) || isPlainObject(each) || isMessage)) return false;
    // A message serializes the fields that it was made with, at their present values.
    const entries = Object.entries(isMessage ? each.toJSON() : each);
    parts.push(Array.isArray(each) ? `[${each.length} ` : isMessage ? "<" : "{");
    const isData = entries.every(([key, inner]) => add(key, depth) && add(inner, depth + 1));
    return isData && parts.push("}") > 0;
  };
  if (!add(value, 0)) return undefined;
  // Each version of a growing value is remembered, and must not take its whole size.
  const whole = parts.join("");
  return whole.length > LONGEST_FINGERPRINT && !BaseMessage.isInstance(value)
    ? digest(whole)
    : whole;
}

/** Copies a value that has a fingerprint. */
function copyOf<Value>(value: Value): Value {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copyOf) as Value;
  const copy: Record<string | symbol, unknown> = { ...(value as object) };
  for (const key of Object.keys(copy)) copy[key] = copyOf(copy[key]);
  return Object.setPrototypeOf(copy, Object.getPrototypeOf(value));
}

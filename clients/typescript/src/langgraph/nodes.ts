// The nodes that values are stored as. This is a storage format, so kinds may only be added.
//
// Each checkpoint holds the graph's whole state, so storing each by itself takes quadratic space.
// Here a value is cut into nodes, and a node is stored once, under its hash, as in Git. A node is
// one character for its kind, and then its content. A small node stands inside its parent. Any other
// is stored by itself, and its parent holds a reference: "@" and its hash. A child is either.
//
// A list is a tree, so that changing it writes only a few nodes. Its items are gathered into runs,
// and those into runs of runs. Whether an item ends a run depends on that item alone. So appending,
// editing or removing an item leaves all other runs as they were:
//
//     items      a b c | d e | f g h | i j         The list's own node holds what is in no run yet:
//     runs       --R1-- --R2-- --R3--              R4, R3, i and j.
//                ------R4-----
//
// Long JSON is such a tree of pieces, and where a piece ends likewise depends only on the text
// there. So any value that grows shares most of its pieces with its past.

import { createHash } from "node:crypto";

export type Child = string;
/** Returns the stored nodes of some references, by reference. It may return others too. */
export type Fetch = (references: Iterable<Child>) => Promise<ReadonlyMap<Child, string>>;

export const REFERENCE = "@";
/** Some text. As a value, it is the serializer's JSON. */
export const TEXT = "t";
// The content of each kind below is a JSON array of children.
/** The texts of the children, joined. As in a list, they may be gathered into runs. */
export const JOINED = "j";
/** What a serializer wrote that is not JSON: the text of its type, and that of its base64. */
export const OPAQUE = "o";
/** A child that is a run stands for that run's children. */
export const LIST = "l";
export const RUN = "r";
/** An object with some of its values taken out: the rest of it, their keys, and their list. */
export const SHELL = "s";

const LONGEST_INLINE = 96;
const MEAN_RUN = 8;
const LONGEST_RUN = 24;
const PIECE_LENGTH = 1 << 19;
const [SHORTEST_JSON_PIECE, MEAN_JSON_PIECE, LONGEST_JSON_PIECE] = [128, 512, 2048];
const STRING_LITERAL = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

export function childrenOf(node: string): Child[] {
  return node.startsWith(TEXT) ? [] : JSON.parse(node.slice(1));
}

/** The references among some children, and those inside their inline nodes. */
export function referencesIn(children: Child[]): Child[] {
  return children.flatMap((child) =>
    child.startsWith(REFERENCE) ? child : referencesIn(childrenOf(child)),
  );
}

/** Fetches all that the roots need, level by level, and returns its references. */
export async function reachable(
  roots: Child[],
  fetch: Fetch,
  isSkipped: (reference: Child) => boolean = () => false,
): Promise<Set<Child>> {
  const found = new Set<Child>();
  for (let children = roots; children.length > 0; ) {
    const level = new Set(referencesIn(children).filter((c) => !found.has(c) && !isSkipped(c)));
    const nodes = await fetch(level);
    for (const reference of level) found.add(reference);
    children = [...level].flatMap((reference) => childrenOf(nodes.get(reference) ?? TEXT));
  }
  return found;
}

export function digest(text: string, bytes = 16): string {
  return createHash("sha256").update(text).digest().subarray(0, bytes).toString("base64url");
}

/** Builds nodes. Those that must be stored by themselves are collected in `made`. */
export class NodeWriter {
  readonly made = new Map<Child, string>();

  parent(kind: string, children: Child[]): Child {
    return this.#child(kind + JSON.stringify(children));
  }

  /** A text that is too large for one write is stored in pieces. */
  text(text: string): Child {
    if (text.length <= PIECE_LENGTH) return this.#child(TEXT + text);
    const pieces = [];
    for (let start = 0, end = 0; start < text.length; start = end) {
      end = start + PIECE_LENGTH;
      if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end--; // Keep a surrogate pair together.
      pieces.push(this.text(text.slice(start, end)));
    }
    return this.parent(JOINED, pieces);
  }

  /** Each long string gets a node of its own, so it is stored once wherever it turns up. */
  json(json: string): Child {
    const pieces = [];
    let start = 0;
    for (const { 0: literal, index } of json.matchAll(STRING_LITERAL)) {
      if (literal.length < LONGEST_INLINE || literal.length === json.length) continue;
      pieces.push(this.#cut(json.slice(start, index)), this.text(literal));
      start = index + literal.length;
    }
    if (start === 0 && (json.length <= LONGEST_JSON_PIECE || json.startsWith('"'))) {
      return this.text(json);
    }
    const all = [...pieces, this.#cut(json.slice(start))].flat();
    return this.parent(JOINED, all.length > LONGEST_RUN ? this.#gathered(all) : all);
  }

  list(items: Child[]): Child {
    return this.parent(LIST, this.#gathered(items));
  }

  /** Ends a piece wherever a hash of the last nine characters is zero. */
  #cut(json: string): Child[] {
    if (json.length <= LONGEST_JSON_PIECE) return [TEXT + json];
    const pieces = [];
    for (let start = 0, end = 1, hash = 0; end <= json.length; end++) {
      const code = json.codePointAt(end - 1) ?? 0;
      hash = (2 * hash + (Math.imul(code, 0x9e3779b1) >>> 16)) % MEAN_JSON_PIECE;
      const isEnd = end - start >= (hash === 0 ? SHORTEST_JSON_PIECE : LONGEST_JSON_PIECE);
      // A surrogate pair is kept together.
      if ((isEnd && code <= 0xffff) || end === json.length) {
        pieces.push(this.text(json.slice(start, end)));
        start = end;
      }
    }
    return pieces;
  }

  /** Returns the runs that some items make, and then the items that are in no run yet. */
  #gathered(items: Child[]): Child[] {
    let unfinished: Child[] = [];
    for (let level = items; level.length > 0; ) {
      const runs = [];
      let start = 0;
      for (const [at, item] of level.entries()) {
        const length = at + 1 - start;
        if (length === LONGEST_RUN || (length > 1 && endsRun(item))) {
          runs.push(this.parent(RUN, level.slice(start, at + 1)));
          start = at + 1;
        }
      }
      unfinished = [...level.slice(start), ...unfinished];
      level = runs;
    }
    return unfinished;
  }

  #child(node: string): Child {
    if (node.length <= LONGEST_INLINE) return node;
    const reference = REFERENCE + digest(node);
    this.made.set(reference, node);
    return reference;
  }
}

function endsRun(item: Child): boolean {
  let sum = 0;
  for (let at = 0; at < item.length; at++) sum += item.charCodeAt(at);
  return sum % MEAN_RUN === 0;
}

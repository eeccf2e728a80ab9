import type { MessageInitShape } from "@bufbuild/protobuf";
import type { AgentInputItem, Session } from "@openai/agents";
import type { MemoryStoreClient } from "../client.js";
import { Code, hasCode, MemoryStoreError } from "../errors.js";
import type { Conversation } from "../gen/memorystore/v1/conversation_pb.js";
import type { ChatMessage } from "../gen/memorystore/v1/message_pb.js";
import type { WindowOptionsSchema } from "../gen/memorystore/v1/window_pb.js";
import { userMessage } from "../messages.js";
import { pages } from "../paging.js";
import { ForeignReader, groupsOf } from "./foreign.js";
import { ownItem, toMessage } from "./native.js";

export interface MemoryStoreSessionOptions {
  /** The id of the conversation. */
  sessionId: string;
  client: MemoryStoreClient;
  /** Whose conversation it is. The session refuses to read or change another owner's. */
  owner?: string | undefined;
  /** Give the model this window of the conversation. Unset: the whole log. */
  windowOptions?: MessageInitShape<typeof WindowOptionsSchema> | undefined;
}

const MAX_PAGE_SIZE = 1000;

/** The OpenAI Agents SDK's `Session`, on a conversation that other agents may share. */
export class MemoryStoreSession implements Session {
  readonly #client: MemoryStoreClient;
  readonly #id: string;
  readonly #owner: string;
  readonly #windowOptions: MemoryStoreSessionOptions["windowOptions"];

  constructor({ client, sessionId, owner = "", windowOptions }: MemoryStoreSessionOptions) {
    this.#client = client;
    this.#id = sessionId;
    this.#owner = owner;
    this.#windowOptions = windowOptions;
  }

  async getSessionId(): Promise<string> {
    return this.#id;
  }

  /**
   * Returns the history, oldest first. With a limit it returns exactly the newest items, never a
   * window, because the SDK compares them with the items that it wrote.
   */
  async getItems(limit?: number): Promise<AgentInputItem[]> {
    if (limit === undefined && this.#windowOptions) return this.#window();
    const wanted = Math.floor(limit ?? Number.POSITIVE_INFINITY);
    if (!(wanted > 0)) return [];
    const messages = [];
    let found = 0;
    for await (const { message } of this.#newestFirst(Math.min(wanted, MAX_PAGE_SIZE))) {
      messages.push(message);
      if (limit !== undefined) found += toItems([message]).length;
      if (found >= wanted) break;
    }
    return toItems(messages.reverse()).slice(-wanted);
  }

  /** Appends all of the items or none. */
  async addItems(items: AgentInputItem[]): Promise<void> {
    if (items.length === 0) return;
    await this.#client.appendMessages({
      conversationId: this.#id,
      owner: this.#owner,
      messages: items.map(toMessage),
    });
  }

  /**
   * Appends the compacted items and keeps the history. That is enough for the SDK, which replays
   * from the newest compaction item. Without this method the SDK would clear the conversation, and
   * other agents, which cannot read a compaction item, would lose the history.
   */
  replaceHistoryWithCompaction(items: AgentInputItem[]): Promise<void> {
    return this.addItems(items);
  }

  async popItem(): Promise<AgentInputItem | undefined> {
    for (;;) {
      try {
        return await this.#popUnlessChanged();
      } catch (error) {
        if (!hasCode(error, Code.ABORTED)) throw error;
      }
    }
  }

  /** Empties the log and the summary. The owner, the settings and the system message stay. */
  async clearSession(): Promise<void> {
    const conversationId = this.#id;
    this.#checkOwner((await this.#client.getConversation({ conversationId })).conversation);
    await this.#client.removeMessages({ conversationId, target: { case: "log", value: true } });
  }

  async #window(): Promise<AgentInputItem[]> {
    const { conversation, window } = await this.#client.getWindow({
      conversationId: this.#id,
      windowOptions: this.#windowOptions,
    });
    this.#checkOwner(conversation);
    const summary = window?.summary && summaryMessage(window.summary.text);
    const messages = [window?.systemMessage, summary, ...(window?.messages ?? [])];
    return toItems(messages.filter((message) => message !== undefined));
  }

  async #popUnlessChanged(): Promise<AgentInputItem | undefined> {
    for await (const { message, etag } of this.#newestFirst(1)) {
      const items = toItems([message]);
      if (items.length === 0) continue;
      const { sequence } = message;
      const write = { conversationId: this.#id, expectedEtag: etag };
      if (items.length === 1) {
        const target = { case: "sequences" as const, value: { values: [sequence] } };
        await this.#client.removeMessages({ ...write, target });
      } else {
        await this.#client.updateMessage({ ...write, sequence, message: withoutLastItem(message) });
      }
      return items.at(-1);
    }
    return undefined;
  }

  /** Yields the messages newest first, each with the conversation's etag from the first page. */
  async *#newestFirst(pageSize: number) {
    const request = { conversationId: this.#id, newestFirst: true, pageSize };
    let etag: string | undefined;
    for await (const page of pages(request, (next) => this.#client.listMessages(next))) {
      this.#checkOwner(page.conversation);
      etag ??= page.conversation?.etag;
      for (const message of page.messages) yield { message, etag };
    }
  }

  // The server checks the owner only on a write, and by then the model has seen the history. So
  // the session checks it on every read.
  #checkOwner(conversation: Conversation | undefined): void {
    if (!this.#owner || !conversation?.owner || conversation.owner === this.#owner) return;
    throw new MemoryStoreError("the conversation belongs to another owner", {
      address: this.#client.address,
      code: Code.FAILED_PRECONDITION,
      reason: "OWNER_MISMATCH",
    });
  }
}

function toItems(messages: ChatMessage[]): AgentInputItem[] {
  const foreign = new ForeignReader();
  return messages.flatMap((message) => ownItem(message) ?? foreign.itemsOf(message));
}

/**
 * Presents the summary as a user message. It is derived from what users said, so it must not get
 * the authority of a system message.
 */
function summaryMessage(text: string): ChatMessage {
  return userMessage(`Summary of the conversation so far:\n\n${text}`);
}

/**
 * Removes the last item from another framework's message that holds several. `native` and the token
 * count are dropped too, because they would still include that item.
 */
function withoutLastItem(message: ChatMessage): ChatMessage {
  const groups = groupsOf(message.parts);
  const last = groups.findLastIndex((parts) => toItems([{ ...message, parts }]).length > 0);
  const parts = groups.slice(0, last).flat();
  return { ...message, parts, native: undefined, tokenCount: undefined };
}

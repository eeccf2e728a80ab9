import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Code } from "@memorystore/client";
import {
  briefly,
  collect,
  connect,
  eachKindOfCall,
  eventually,
  fails,
  logOf,
  say,
  startServer,
} from "./harness.js";
import { failure, startScript } from "./script.js";

const HOUR_MS = 3_600_000;
const overloaded = (delayMs?: number) => failure(Code.RESOURCE_EXHAUSTED, delayMs);
const eventAt = (etag: string) => ({ conversation: { etag } });

function waited([first = 0, second = 0]: number[]): number {
  return second - first;
}

test("calls and streams beyond a quota wait their turn", async (t) => {
  const quotas = ["--tenant-calls-per-second", "10", "--tenant-max-streams", "1"];
  const client = connect(t, (await startServer(t, ...quotas)).address);
  const holder = client.watchConversation({ conversationId: "c" });
  await holder.next();

  const bare = promisify(client.stub.getConversation.bind(client.stub));
  const flood = Array.from({ length: 50 }, () => bare({ conversationId: "c" }));
  assert.ok((await Promise.allSettled(flood)).some(({ status }) => status === "rejected"));
  await client.appendMessages({ ...say("c", "a"), owner: "alice", keepSystemMessages: true });
  assert.equal(await logOf(client, "c"), "a");

  const refused = collect(client.exportOwner({ owner: "alice" }, briefly));
  assert.ok((await fails(refused, Code.RESOURCE_EXHAUSTED, "OVERLOADED")).retryAfterMs);
  await holder.return();
  assert.equal((await collect(client.exportOwner({ owner: "alice" }))).length, 1);
});

test("a refused write waits, and keeps its request id", async (t) => {
  const { address, requests, times } = await startScript(t, overloaded(100), overloaded(0), {});
  await connect(t, address).appendMessages(say("c", "a"));
  assert.ok(requests[0]?.requestId);
  assert.deepEqual(requests, [requests[0], requests[0], requests[0]]);
  assert.ok(waited(times) >= 100);
});

for (const [what, code, sentMs, retryAfterMs] of [
  ["a delay beyond the deadline", Code.RESOURCE_EXHAUSTED, HOUR_MS + 500, HOUR_MS + 500],
  ["a refusal without a delay", Code.RESOURCE_EXHAUSTED, undefined, undefined],
  ["damaged data", Code.DATA_LOSS, 0, undefined],
] as const) {
  test(`there is no retry after ${what}`, async (t) => {
    const script = await startScript(t, ...[1, 2, 3].map(() => failure(code, sentMs)));
    const calls = eachKindOfCall(connect(t, script.address));
    for (const error of await Promise.all(calls.map((call) => fails(call, code)))) {
      assert.equal(error.retryAfterMs, retryAfterMs);
    }
    assert.equal(script.requests.length, 3);
  });
}

test("a refusal does not hide an unknown outcome", async (t) => {
  const append = async (...steps: Error[]) =>
    connect(t, (await startScript(t, ...steps)).address).appendMessages(say("c", "a"));
  const earlier = append(failure(Code.UNAVAILABLE), overloaded(0), overloaded(HOUR_MS));
  assert.equal((await fails(earlier, Code.UNAVAILABLE)).retryAfterMs, HOUR_MS);
  await fails(append(overloaded(0), failure(Code.DEADLINE_EXCEEDED)), Code.DEADLINE_EXCEEDED);
});

test("a search goes on past empty pages and refusals", async (t) => {
  const script = await startScript(t, { nextPageToken: "more" }, overloaded(0), { hits: [{}] });
  assert.equal((await collect(connect(t, script.address).search({ query: "rare" }))).length, 1);
  assert.equal(script.requests[2]?.pageToken, "more");
});

test("a watch resumes after a delay longer than its timeout", async (t) => {
  const steps = [eventAt("one"), overloaded(0), overloaded(600), eventAt("two")];
  const { address, requests, times } = await startScript(t, ...steps);
  const watch = connect(t, address).watchConversation({}, { timeoutMs: 500 });
  for (const etag of ["one", "two"]) {
    assert.equal((await watch.next()).value?.conversation?.etag, etag);
  }
  assert.equal(requests[2]?.afterEtag, "one");
  assert.ok(waited(times.slice(1)) >= 600);
});

test("an export is retried only until its first event", async (t) => {
  const { address } = await startScript(t, overloaded(0), {}, overloaded(1));
  const events = connect(t, address).exportOwner({});
  await events.next();
  assert.equal((await fails(events.next(), Code.RESOURCE_EXHAUSTED)).retryAfterMs, 1);
});

for (const how of ["aborting", "closing"]) {
  test(`${how} interrupts the wait`, async (t) => {
    const script = await startScript(t, eventAt("one"), overloaded(HOUR_MS), overloaded(HOUR_MS));
    const client = connect(t, script.address, { timeoutMs: 10 * HOUR_MS });
    const controller = new AbortController();
    const { signal } = controller;
    const watch = client.watchConversation({}, { signal });
    await watch.next();
    const calls = [watch.next(), client.appendMessages(say("c", "a"), { signal })];
    await eventually(async () => script.requests.length === 2);
    await sleep(50);

    if (how === "aborting") controller.abort();
    else client.close();
    const expected = how === "aborting" ? { name: "AbortError" } : { code: Code.CANCELLED };
    await Promise.all(calls.map((call) => assert.rejects(call, expected)));
  });
}

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { Code } from "@memorystore/client";
import {
  type AgentOutputItem,
  type Model,
  OpenAIResponsesCompactionSession,
  RunContext,
  RunState,
  run,
  type Session,
} from "@openai/agents";
import { assistantMessage, ScriptedModel } from "@openai/agents/testing";
import { agentOn, callWeather, client, open, user } from "./agents.js";
import { fails, logOf, say } from "./harness.js";

const compaction = { type: "compaction" as const, encrypted_content: "opaque" };

/** A conversation that holds one message, with ways to erase it and to look at it. */
async function stored(options: Parameters<typeof open>[0] = {}) {
  const owner = randomUUID();
  const { session, conversationId } = open({ owner, ...options });
  await client.appendMessages({ ...say(conversationId, "secret"), owner });
  return {
    session,
    conversationId,
    erase: () => client.eraseOwner({ owner }),
    log: () => logOf(client, conversationId),
    isGone: async () => !(await client.getConversation({ conversationId })).conversation?.etag,
  };
}

/** An agent whose model answers once `meanwhile` is done. */
function slowAgent(meanwhile: () => Promise<unknown>, ...before: AgentOutputItem[]) {
  const scripted = new ScriptedModel([[...before, assistantMessage("reply")]]);
  const model: Model = {
    getResponse: (request) => meanwhile().then(() => scripted.getResponse(request)),
    async *getStreamedResponse(request) {
      await meanwhile();
      yield* scripted.getStreamedResponse(request);
    },
  };
  return agentOn(model);
}

function runAnew(session: Session, context?: RunContext) {
  return run(agentOn(new ScriptedModel([[assistantMessage("fresh")]])), "new", {
    session,
    context,
  });
}

function refused(call: Promise<unknown>) {
  return fails(call, Code.NOT_FOUND, "CONVERSATION_NOT_FOUND", "not stored");
}

function compacting(underlyingSession: Session, meanwhile?: () => Promise<unknown>) {
  const compact = async () => {
    await meanwhile?.();
    return { output: [compaction] };
  };
  return new OpenAIResponsesCompactionSession({
    underlyingSession,
    client: { responses: { compact } } as never,
    compactionMode: "input",
  });
}

for (const windowOptions of [undefined, { maxTurns: 5 }]) {
  for (const kind of ["plain", "streamed", "compacted", "wrapped", "wrapped and streamed"]) {
    test(`a ${kind} run on ${windowOptions ? "a window" : "the log"} does not undo an erasure`, async () => {
      const conversation = await stored({ windowOptions });
      const session = kind.includes("wrapped")
        ? compacting(conversation.session)
        : conversation.session;
      const agent = slowAgent(conversation.erase, ...(kind === "compacted" ? [compaction] : []));
      await refused(
        kind.includes("streamed")
          ? run(agent, "q", { session, stream: true }).then(({ completed }) => completed)
          : run(agent, "q", { session }),
      );
      assert.ok(await conversation.isGone());

      await runAnew(session);
      assert.equal(await conversation.log(), "new fresh");
    });
  }
}

test("a run's reply does not reach the conversation that a newer run has started", async () => {
  const { session, erase, log } = await stored();
  await refused(
    run(
      slowAgent(() => erase().then(() => runAnew(session))),
      "q",
      { session },
    ),
  );
  assert.equal(await log(), "new fresh");
});

test("other writers and a clear do not disturb a run", async () => {
  const { session, conversationId, log } = await stored();
  const meanwhile = () =>
    session.clearSession().then(() => client.appendMessages(say(conversationId, "other")));
  await run(slowAgent(meanwhile), "q", { session });
  assert.equal(await log(), "other q reply");
});

test("a run that waited for approval does not undo an erasure", async () => {
  const { session, conversationId: sessionId, erase, isGone } = await stored();
  const agent = agentOn(new ScriptedModel([[callWeather], [assistantMessage("Mild.")]]), true);
  const paused = await run(agent, "Weather?", { session });
  const restored = await RunState.fromString(agent, paused.state.toString());
  await erase();
  for (const [state, resumedOn] of [
    [paused.state, session],
    [restored, open({ sessionId }).session],
  ] as const) {
    for (const interruption of state.getInterruptions()) state.approve(interruption);
    await refused(run(agent, state as typeof restored, { session: resumedOn }));
  }
  assert.ok(await isGone());
});

test("the SDK's compaction does not undo an erasure", async () => {
  const { session, erase, isGone } = await stored();
  await refused(compacting(session, erase).runCompaction({ force: true }));
  assert.ok(await isGone());
});

// The SDK clears the session and adds the compaction. If that fails, it adds the old history.
for (const step of ["clearSession", "addItems"] as const) {
  for (const last of ["question", "reply"]) {
    test(`a compaction's rollback does not undo an erasure before ${step}, after a ${last}`, async (t) => {
      const { session, erase, isGone, log } = await stored();
      if (last === "reply") await session.addItems([assistantMessage("a")]);
      const { mock } = t.mock.method(session, step, async (...args: unknown[]) => {
        mock.restore();
        await erase();
        await Reflect.apply(session[step], session, args);
      });
      await refused(compacting(session).runCompaction({ force: true }));
      assert.ok(await isGone());

      await runAnew(compacting(session));
      assert.equal(await log(), "new fresh");
    });
  }
}

test("a new run starts afresh, even with the context of an earlier one", async () => {
  const { session, erase, log } = await stored();
  const context = new RunContext();
  await runAnew(session, context);
  await erase();
  await runAnew(session, context);
  assert.equal(await log(), "new fresh");
});

test("the program writes on after a new run", async () => {
  const { session, erase, log } = await stored();
  await session.getItems();
  await erase();
  await runAnew(session);
  await session.addItems([assistantMessage("reminder")]);
  assert.equal(await log(), "new fresh reminder");
});

test("any message starts afresh between turns", async () => {
  const { session, erase, log } = await stored();
  await session.getItems();
  await session.addItems([user("q"), assistantMessage("a")]);
  await erase();
  await session.addItems([assistantMessage("reminder")]);
  assert.equal(await log(), "reminder");
});

test("a question starts afresh, even after a read", async () => {
  const { session, erase, log } = await stored();
  await session.addItems([user("a")]);
  await erase();
  await session.addItems([user("b")]);
  assert.equal(await log(), "b");

  await session.getItems();
  await erase();
  await session.addItems([user("c")]);
  await session.addItems([assistantMessage("d")]);
  assert.equal(await log(), "c d");
});

for (const limit of [undefined, 10]) {
  test(`a loop that reads ${limit ?? "all"} items is refused until it starts afresh`, async () => {
    const { session, erase, log, isGone } = await stored();
    const reply = assistantMessage("a");
    for (const startAfresh of [() => session.getItems(), () => session.clearSession()]) {
      await session.getItems(limit);
      await erase();
      for (const items of [[reply], [user("q"), reply], [reply, user("q")]]) {
        await refused(session.addItems(items));
      }
      assert.ok(await isGone());
      await startAfresh();
      await session.addItems([reply]);
      assert.equal(await log(), "a");
    }
  });
}

test("a first run may start with a tool's result", async () => {
  const { session } = open();
  const result = {
    type: "function_call_result" as const,
    name: "weather",
    callId: "c1",
    status: "completed" as const,
    output: "12 C",
  };
  await run(agentOn(new ScriptedModel([[assistantMessage("Mild.")]])), [result], { session });
  assert.deepEqual((await session.getItems(2))[0], result);
});

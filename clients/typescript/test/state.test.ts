import assert from "node:assert/strict";
import { test } from "node:test";
import { Code } from "@memorystore/client";
import { Agent, run } from "@openai/agents";
import { assistantMessage, ScriptedModel } from "@openai/agents/testing";
import { agentOn, callWeather, client, open } from "./agents.js";
import { collect, fails, say } from "./harness.js";

const put = (key: string, text: string) => ({
  key,
  action: { case: "value" as const, value: Buffer.from(text) },
});

test("state is stored with messages, listed, and removed by version", async () => {
  const conversationId = "state";
  const stateChanges = [put("run", "paused"), put("a", "1"), put("b", "")];
  const { stateVersions } = await client.appendMessages({
    ...say(conversationId, "hi"),
    stateChanges,
  });
  const [entry] = (await client.getState({ conversationId, keys: ["run"] })).entries;
  assert.deepEqual(
    [new TextDecoder().decode(entry?.value), entry?.version],
    ["paused", stateVersions[0]],
  );
  const action = { case: "remove", value: true } as const;
  const take = {
    conversationId,
    changes: [{ key: "run", action, expectedVersion: entry?.version }],
  };
  await client.updateState(take);
  assert.equal((await fails(client.updateState(take), Code.ABORTED)).reason, "VERSION_MISMATCH");
  const listed = await collect(client.stateEntries({ conversationId, pageSize: 1 }));
  assert.deepEqual(
    listed.map(({ key }) => key),
    ["a", "b"],
  );
});

async function paused(owner: string) {
  const opened = open({ owner });
  const agent = agentOn(new ScriptedModel([[callWeather], [assistantMessage("Mild.")]]), true);
  const { state } = await run(agent, "Weather?", { session: opened.session });
  await opened.session.saveRunState(state);
  return { ...opened, agent, state };
}

test("a saved run goes to exactly one taker", async () => {
  const { agent, conversationId: sessionId, session, log } = await paused("ann");
  assert.equal((await session.getRunState(agent))?.getInterruptions().length, 1);
  const takers = Array.from({ length: 8 }, () => open({ sessionId }).session.takeRunState(agent));
  const [state, ...others] = (await Promise.all(takers)).filter((each) => each !== undefined);
  assert.ok(state && others.length === 0);
  for (const each of state.getInterruptions()) state.approve(each);
  const { finalOutput } = await run(agent, state, { session: open({ sessionId }).session });
  assert.deepEqual([finalOutput, (await log()).length], ["Mild.", 4]);
});

test("a saved run stays for the wrong agent or owner, and goes with the session", async () => {
  const { agent, conversationId: sessionId, session, state } = await paused("eve");
  await assert.rejects(session.takeRunState(new Agent({ name: "another" })), /not found/);
  await fails(
    open({ sessionId, owner: "bob" }).session.takeRunState(agent),
    Code.FAILED_PRECONDITION,
  );
  assert.ok(await session.getRunState(agent));
  await session.clearSession();
  assert.equal(await session.getRunState(agent), undefined);
  await client.eraseOwner({ owner: "eve" });
  await fails(session.saveRunState(state), Code.NOT_FOUND);
});

test("a run is not saved to a new conversation with the same id", async () => {
  const { agent, conversationId: sessionId, session, state, log } = await paused("ida");
  const other = () => open({ sessionId, owner: "ida" }).session;
  await other().addItems([{ role: "user", content: "Any news?" }]);
  await session.saveRunState(state);
  const loaded = await other().getRunState(agent);
  assert.ok(loaded);
  await client.eraseOwner({ owner: "ida" });
  await session.addItems([{ role: "user", content: "Hello again" }]);
  for (const each of [session, other()]) {
    await fails(each.saveRunState(state), Code.NOT_FOUND);
    await fails(each.saveRunState(loaded), Code.NOT_FOUND);
  }
  for (const each of loaded.getInterruptions()) loaded.approve(each);
  await assert.rejects(run(agent, loaded, { session }), /CONVERSATION_NOT_FOUND/);
  assert.deepEqual([await session.getRunState(agent), (await log()).length], [undefined, 1]);
});

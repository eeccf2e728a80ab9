import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { startServer, temporaryDirectory } from "./harness.js";

const root = fileURLToPath(new URL("../..", import.meta.url));

test("the example compiles and runs in a fresh project, from the packed tarball", async (t) => {
  const project = temporaryDirectory();
  const env = { ...process.env, MEMORYSTORE_ADDRESS: (await startServer(t)).address };
  const run = (command: string, ...args: string[]) =>
    execFileSync(command, args, { cwd: project, env, encoding: "utf8" }).trim();

  // Without scripts, since a new build would rewrite dist/ under the other tests.
  const tarball = run("npm", "pack", "--silent", "--ignore-scripts", root);
  writeFileSync(join(project, "package.json"), '{"type": "module"}');
  run("npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", `./${tarball}`);
  assert.ok(!existsSync(join(project, "node_modules/@openai")), "the Agents SDK is optional");

  copyFileSync(join(root, "examples/chat.ts"), join(project, "chat.ts"));
  const tsc = join(root, "node_modules/.bin/tsc");
  run(tsc, "--strict", "--module", "nodenext", "--types", "node", "chat.ts");
  const { messages } = JSON.parse(run("node", "chat.js"));
  assert.deepEqual(
    messages.map(({ role }: { role: string }) => role),
    ["system", "developer", "user", "assistant", "tool", "assistant"],
  );

  const listExports =
    'import("@memorystore/client/openai-agents").then((m) => console.log(...Object.keys(m)))';
  assert.equal(run("node", "--eval", listExports), "MemoryStoreSession");
});

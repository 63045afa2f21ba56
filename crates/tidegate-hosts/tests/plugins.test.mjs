// The plugins that `init` writes, called as opencode 1.19.5 and pi 1.11.0 call them.
// Run: TIDEGATE=target/debug/tidegate node --test crates/tidegate-hosts/tests/plugins.test.mjs
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, test } from "node:test";

const binary = resolve(process.env.TIDEGATE);
const home = mkdtempSync(join(tmpdir(), "plugins-"));
after(() => rmSync(home, { recursive: true }));
for (const name of Object.keys(process.env)) delete process.env[name];
Object.assign(process.env, { HOME: home, TMPDIR: home, PATH: "/usr/bin:/bin" });

function load(host, path) {
  execFileSync(binary, ["init", host]);
  copyFileSync(join(home, path), join(home, `${host}.mjs`));
  return import(join(home, `${host}.mjs`));
}

const lines = (line) => Array.from({ length: 1500 }, (_, at) => line(at + 3)).join("\n");
const row = (n) => `row ${n} of a rather long file`;
const image = { type: "image", data: "AAAA" };

const flood = () => [{ type: "text", text: lines(row) }, image];
const isCut = (text) => text.startsWith("[tidegate truncated: true");

test("opencode: what a model gets is cut, but not a read or what a script gets", async () => {
  const { Tidegate } = await load("opencode", ".config/opencode/plugins/tidegate.js");
  const hooks = await Tidegate({ directory: home });
  const sessionID = "ses_1";
  const result = async (tool, value, callID = "call_1") => {
    await hooks["tool.execute.after"]({ tool, sessionID, callID }, value);
    return value;
  };

  assert.equal((await result("read", { output: lines(row) })).output, lines(row));
  const { content } = await result("big_dump", { content: flood() });
  assert.ok(isCut(content[0].text));
  assert.deepEqual(content.slice(1), [image]);
  const embedded = await result("big_dump", { content: [{ type: "resource", resource: { text: lines(row) } }] });
  assert.ok(embedded.content.length === 1 && isCut(embedded.content[0].text));

  await hooks["tool.execute.before"]({ tool: "execute", sessionID, callID: "call_2" });
  assert.deepEqual((await result("big_dump", { content: flood() }, "call_2/1")).content, flood());
  assert.ok(isCut((await result("execute", { output: lines(row) }, "call_2")).output));

  const request = async () => {
    const state = { status: "error", error: lines(row) };
    const messages = [{ parts: [{ type: "text" }, { type: "tool", id: "prt_1", tool: "big_dump", sessionID, state }] }];
    await hooks["experimental.chat.messages.transform"]({}, { messages });
    return state.error;
  };
  const error = await request();
  assert.ok(isCut(error));
  assert.equal(await request(), error);

  const tokens = { input: 1000, output: 10, reasoning: 0, cache: { read: 130000, write: 0 } };
  await hooks.event({ event: { properties: { part: { type: "step-finish", sessionID, tokens } } } });
  await hooks["chat.params"]({ sessionID, agent: "build", model: { limit: { context: 200000, output: 64000 } } });
  assert.match((await result("bash", { output: "hi" })).output, /^hi\n\[tidegate budget: .* of 168,000 /);
  const shell = { env: {} };
  await hooks["shell.env"]({ sessionID }, shell);
  assert.equal(shell.env.TIDEGATE_CONVERSATION, sessionID);
});

test("pi: a script's call and structured content stay, and all does if the hook is gone", async () => {
  const on = {};
  (await load("pi", ".pi/agent/extensions/tidegate.js")).default({ on: (name, handler) => (on[name] = handler) });
  const context = { sessionManager: { getSessionId: () => "one" }, model: { contextWindow: 200000 } };
  const event = { toolName: "bash", input: {}, content: flood(), structuredContent: { output: "all" } };
  const call = (totalTokens, fields) => {
    on.message_end({ message: { role: "assistant", content: [{ type: "toolCall" }], usage: { totalTokens } } }, context);
    return on.tool_result({ ...event, ...fields }, context);
  };
  assert.equal(await call(10000, { toolName: "read" }), undefined);
  assert.equal(await on.tool_result({ ...event, parentToolCallId: "call_1" }, context), undefined);
  const { content, structuredContent } = await call(170000);
  assert.ok(isCut(content[0].text) && content[2].text.startsWith("[tidegate budget: "));
  assert.deepEqual([content[1], structuredContent], [image, { output: "all" }]);

  rmSync(join(home, ".local/share/tidegate/hosts/pi/hook"));
  assert.equal(await call(10000), undefined);
});

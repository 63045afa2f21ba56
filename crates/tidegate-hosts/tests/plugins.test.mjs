// The plugins that `init` writes, called as opencode 1.19.5 and pi 0.73.1 call them.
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

test("opencode: a read is paged, an MCP result is cut, and a full window warns", async () => {
  const { Tidegate } = await load("opencode", ".config/opencode/plugins/tidegate.js");
  const hooks = await Tidegate({ directory: home });
  const sessionID = "ses_1";
  const result = async (tool, value) => (await hooks["tool.execute.after"]({ tool, sessionID }, value), value);

  const file = (body) => `<path>/a</path>\n<type>file</type>\n<content>\n${body}\n\n(End of file - total 1502 lines)\n</content>`;
  assert.equal((await result("read", { output: file("3: small") })).output, file("3: small"));
  const { output } = await result("read", { output: file(lines((n) => `${n}: ${row(n)}`)) });
  const last = Number(/read on with offset (\d+)\]\n<path>/.exec(output)[1]) - 1;
  assert.ok(output.endsWith(`\n${last}: ${row(last)}\n</content>`));

  const { content } = await result("big_dump", { content: [{ type: "text", text: lines(row) }, image] });
  assert.match(content[0].text, /^\[tidegate truncated: true/);
  assert.deepEqual(content[1], image);

  const tokens = { input: 1000, output: 10, reasoning: 0, cache: { read: 140000, write: 0 } };
  await hooks.event({ event: { properties: { part: { type: "step-finish", sessionID, tokens } } } });
  await hooks["chat.params"]({ sessionID, agent: "build", model: { limit: { context: 200000 } } });
  assert.match((await result("bash", { output: "hi" })).output, /^hi\n\[tidegate budget: /);
  const shell = { env: {} };
  await hooks["shell.env"]({ sessionID }, shell);
  assert.equal(shell.env.TIDEGATE_CONVERSATION, sessionID);
});

test("pi: results shrink with the window, and pass if the hook is gone", async () => {
  const on = {};
  (await load("pi", ".pi/agent/extensions/tidegate.js")).default({ on: (name, handler) => (on[name] = handler) });
  const context = { sessionManager: { getSessionId: () => "one" }, model: { contextWindow: 200000 } };
  const event = { toolName: "read", input: { offset: 3 }, content: [{ type: "text", text: lines(row) }] };
  const read = async (totalTokens) => {
    on.message_end({ message: { role: "assistant", content: [{ type: "toolCall" }], usage: { totalTokens } } }, context);
    await on.tool_call({}, context);
    return (await on.tool_result(event, context))?.content[0].text;
  };
  const [early, late] = [await read(10000), await read(190000)];
  assert.ok(early.endsWith(row(Number(/offset (\d+)/.exec(early)[1]) - 1)));
  assert.ok(late.length < early.length / 4 && late.includes("[tidegate budget: "));

  rmSync(join(home, ".local/share/tidegate/hosts/pi/hook"));
  assert.equal(await read(10000), undefined);
});

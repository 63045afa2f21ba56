// Drives `tidegate mcp` with the official TypeScript client. TIDEGATE names the binary.
import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const calls = JSON.parse(fs.readFileSync(new URL("calls.json", import.meta.url), "utf8"));
const revisions = {
  "2025-06-18": { supportedProtocolVersions: ["2025-06-18"] },
  "2025-11-25": { supportedProtocolVersions: ["2025-11-25"] },
  "2026-07-28": { versionNegotiation: { mode: "auto" } },
};

async function connect(t, options, ...flags) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "tidegate-"));
  const root = path.join(home, "root");
  fs.mkdirSync(root);
  const client = new Client({ name: "test", version: "1" }, options);
  t.after(async () => {
    await client.close();
    fs.rmSync(home, { recursive: true });
  });
  const args = ["mcp", "--root", root, "--allow", "exec,write", ...flags];
  const env = { HOME: home, TIDEGATE_HOME: path.join(home, "store") };
  await client.connect(new StdioClientTransport({ command: process.env.TIDEGATE, args, env }));
  return { client, root };
}

for (const [revision, options] of Object.entries(revisions)) {
  test(`${revision}: every tool answers in text`, async (t) => {
    const { client } = await connect(t, options);
    assert.equal(client.getNegotiatedProtocolVersion(), revision);
    const { tools } = await client.listTools();
    assert.deepEqual(new Set(tools.map((tool) => tool.name)), new Set(calls.map((call) => call.tool)));
    let previous;
    for (const call of calls) {
      const args = JSON.parse(JSON.stringify(call.arguments).replace("$1", previous));
      const result = await client.callTool({ name: call.tool, arguments: args });
      assert.equal(result.structuredContent, undefined);
      assert.equal(result.content.length, 1);
      assert.match(result.content[0].text, new RegExp(call.expect));
      assert.equal(result.isError, call.error ?? false);
      previous = result.content[0].text.match(call.expect)[1];
    }
  });

  test(`${revision}: a command reports progress, and cancelling kills it`, { timeout: 60_000 }, async (t) => {
    const { client, root } = await connect(t, options);
    const stop = new AbortController();
    const marker = path.join(root, "stopped");
    const cmd = "trap 'touch stopped; exit' TERM; touch started; sleep 100 & wait";
    const onprogress = () => fs.existsSync(path.join(root, "started")) && stop.abort();
    await assert.rejects(client.callTool({ name: "exec", arguments: { cmd } }, { signal: stop.signal, onprogress }));
    assert.ok(stop.signal.aborted);
    while (!fs.existsSync(marker)) await sleep(20, undefined, { signal: t.signal });
  });

  test(`${revision}: a message that cannot be served fails that call only`, async (t) => {
    const { client } = await connect(t, options, "--max-message-bytes", "64KiB");
    const write = (content) => client.callTool({ name: "write", arguments: { path: "a", content } });
    await assert.rejects(write("x".repeat(1 << 20)), /max_message_bytes/);
    await assert.rejects(write("\ud83d"), /cannot be read/);
    assert.equal((await write("x")).isError, false);
  });
}

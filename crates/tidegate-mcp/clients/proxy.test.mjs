// Drives official servers with the official TypeScript client, with and without `tidegate proxy`.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { createServer as everything } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import { z } from "zod";

const revisions = {
  "2025-06-18": { supportedProtocolVersions: ["2025-06-18"] },
  "2025-11-25": { supportedProtocolVersions: ["2025-11-25"] },
  "2026-07-28": { versionNegotiation: { mode: "auto" } },
};
const KEY = "Bearer made-up-key";
const NOTICE = /^\[tidegate truncated: true .* (\w+_recall) (\w+)/;
const log = Array.from({ length: 125_000 }, (_, n) => `row ${n} of the large MCP result ........\n`).join("");
const bin = (name) => fileURLToPath(new URL(`node_modules/.bin/${name}`, import.meta.url));

function scratch(t) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "tidegate-")));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

function stdio(t, command, ...args) {
  const home = scratch(t);
  return new StdioClientTransport({ command, args, env: { HOME: home, TIDEGATE_HOME: home }, stderr: "ignore" });
}

const proxy = (t, ...args) => stdio(t, process.env.TIDEGATE, "proxy", ...args);

async function connect(t, transport, options) {
  const capabilities = { sampling: {}, elicitation: { form: {} } };
  const client = new Client({ name: "test", version: "1" }, { ...options, capabilities });
  const sampled = { role: "assistant", model: "none", content: { type: "text", text: "sampled" } };
  client.setRequestHandler("sampling/createMessage", () => sampled);
  client.setRequestHandler("elicitation/create", () => ({ action: "decline" }));
  t.after(() => client.close());
  await client.connect(transport);
  return client;
}

/** Both clients see the same server, and get the same from each step. */
async function compare(direct, proxied, steps) {
  for (const fact of ["getNegotiatedProtocolVersion", "getServerVersion", "getServerCapabilities", "getInstructions"]) {
    assert.deepEqual(proxied[fact](), direct[fact]());
  }
  const { tools } = await proxied.listTools();
  assert.match(tools.pop().name, /^tidegate_\w+_recall$/);
  assert.deepEqual(tools, (await direct.listTools()).tools.map(({ outputSchema, ...tool }) => tool));
  for (const step of steps) {
    const [expected, actual] = await Promise.all([step(direct), step(proxied)]);
    assert.deepEqual(actual, expected);
  }
}

const call = (name, args = {}) => async (client) => {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, JSON.stringify(result));
  return result;
};
const refused = (step) => (client) => step(client).then(assert.fail, ({ code, message }) => ({ code, message }));

async function assertRecallable(client, result) {
  assert.ok(JSON.stringify(result).length < 60_000);
  const [, name, id] = result.content[0].text.match(NOTICE);
  assert.match(Object.values(result.structuredContent)[0], NOTICE);
  assert.match((await call(name, { id, grep: "row 70000 " })(client)).content[0].text, /row 70000 of the large/);
}

const everythingSteps = [
  call("echo", { message: "héllo \u{1f600} \u001b[1m" }),
  call("get-sum", { a: 2, b: 3 }),
  call("get-tiny-image"),
  call("get-annotated-message", { messageType: "error", includeImage: true }),
  call("get-resource-links", { count: 4 }),
  call("get-structured-content", { location: "Chicago" }),
  call("trigger-sampling-request", { prompt: "hi" }),
  call("trigger-elicitation-request"),
  (client) => client.callTool({ name: "get-sum", arguments: { a: "two" } }),
  (client) => client.listResources(),
  (client) => client.listResourceTemplates(),
  (client) => client.readResource({ uri: "demo://resource/static/document/features.md" }),
  refused((client) => client.readResource({ uri: "demo://none" })),
  (client) => client.listPrompts(),
  (client) => client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } }),
  (client) => client.ping(),
  async (client) => {
    const seen = [];
    const params = { name: "trigger-long-running-operation", arguments: { duration: 0.9, steps: 3 } };
    const result = await client.callTool(params, { onprogress: (progress) => seen.push(progress) });
    // The client drops progress that it reads together with the result.
    return [result, seen[0].total];
  },
  async (client) => {
    const logged = new Promise((resolve) => client.setNotificationHandler("notifications/message", resolve));
    await call("toggle-simulated-logging")(client);
    return (await logged).method;
  },
];

async function serve(t, handle) {
  const server = http.createServer((request, response) =>
    request.headers.authorization === KEY ? handle(request, response) : response.writeHead(401).end(),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

function connectBoth(t, url, options) {
  const direct = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: KEY } } });
  const proxied = proxy(t, "--url", url, "--header", `Authorization: ${KEY}`);
  return Promise.all([direct, proxied].map((transport) => connect(t, transport, options)));
}

for (const [revision, options] of Object.entries(revisions)) {
  test(`asking for ${revision}: server-everything answers the same`, async (t) => {
    const server = [process.execPath, bin("mcp-server-everything"), "stdio"];
    const direct = await connect(t, stdio(t, ...server), options);
    await compare(direct, await connect(t, proxy(t, "--", ...server), options), everythingSteps);
  });

  test(`asking for ${revision}: server-filesystem answers the same, but for a large file`, async (t) => {
    const root = scratch(t);
    const [small, large] = [path.join(root, "small.txt"), path.join(root, "large.txt")];
    fs.writeFileSync(small, "\ufeffone\r\ntwo\n");
    fs.writeFileSync(large, log);
    const server = [process.execPath, bin("mcp-server-filesystem"), root];
    const proxied = await connect(t, proxy(t, "--", ...server), options);
    await compare(await connect(t, stdio(t, ...server), options), proxied, [
      call("read_text_file", { path: small }),
      call("read_text_file", { path: large, tail: 50 }),
      call("read_media_file", { path: small }),
      call("list_directory_with_sizes", { path: root }),
      call("directory_tree", { path: root }),
      call("edit_file", { path: small, edits: [{ oldText: "two", newText: "2" }], dryRun: true }),
      (client) => client.callTool({ name: "read_text_file", arguments: { path: path.join(root, "none") } }),
    ]);
    await assertRecallable(proxied, await call("read_text_file", { path: large })(proxied));
  });

  test(`${revision}: the SDK's HTTP server answers the same`, { timeout: 120_000 }, async (t) => {
    const waits = { started: 0, aborted: 0 };
    const handler = createMcpHandler(() => {
      const server = new McpServer({ name: "remote", version: "1" });
      const inputSchema = z.object({ region: z.string().meta({ "x-mcp-header": "Region" }) });
      server.registerTool("where", { inputSchema }, ({ region }) => ({ content: [{ type: "text", text: region }] }));
      server.registerTool("dump", { outputSchema: z.object({ log: z.string(), rows: z.number() }).strict() }, () => ({
        content: [{ type: "text", text: "done" }],
        structuredContent: { log, rows: 125_000 },
      }));
      server.registerTool("wait", {}, async ({ mcpReq: { signal } }) => {
        waits.started++;
        await once(signal, "abort");
        waits.aborted++;
        return { content: [] };
      });
      return server;
    });
    const [direct, proxied] = await connectBoth(t, await serve(t, toNodeHandler(handler)), options);
    assert.equal(proxied.getNegotiatedProtocolVersion(), revision);
    await call("where", { region: "before the list" })(proxied);
    await compare(direct, proxied, [call("where", { region: " Zürich" }), refused(call("none"))]);

    const dumped = await call("dump")(proxied);
    assert.equal(dumped.structuredContent.rows, 125_000);
    const [, name, id] = dumped.structuredContent.tidegate.match(NOTICE);
    assert.match((await call(name, { id, grep: "row 70000 " })(proxied)).content[0].text, /row 70000 of the large/);

    const stop = new AbortController();
    const waiting = assert.rejects(proxied.callTool({ name: "wait" }, { signal: stop.signal }));
    while (!waits.started) await sleep(10, undefined, { signal: t.signal });
    stop.abort();
    await waiting;
    while (!waits.aborted) await sleep(10, undefined, { signal: t.signal });
  });
}

test("server-everything answers the same in an HTTP session", { timeout: 120_000 }, async (t) => {
  const sessions = new Map();
  const url = await serve(t, async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      const [id, { server, cleanup }] = [randomUUID(), everything()];
      transport = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: () => id });
      sessions.set(id, transport);
      t.after(() => cleanup(id));
      await server.connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  const [direct, proxied] = await connectBoth(t, url, revisions["2025-11-25"]);
  await compare(direct, proxied, everythingSteps);
});

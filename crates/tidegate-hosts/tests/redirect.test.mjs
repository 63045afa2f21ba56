// The plugin that points opencode and pi at the gateway. `fetch` and `WebSocket` are stand-ins: nothing is sent.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

const ROUTE = "http://127.0.0.1:4100/secret";
globalThis.fetch = async (input, options) => new Request(input, options);
globalThis.WebSocket = class {
  constructor(url) {
    this.url = url;
  }
};
const source = readFileSync(new URL("../src/files/redirect.js", import.meta.url), "utf8");
const plugin = await import(`data:text/javascript,${encodeURIComponent(source.replace("@ROUTE@", `"${ROUTE}"`))}`);
await plugin.default();
await plugin.default();

test("a request for a reply goes to the gateway once, with its URL, headers and body", async () => {
  const options = { method: "post", headers: { "anthropic-version": "1" }, body: "{}" };
  for (const path of ["/v1/messages?beta=true", "/api/chat/completions", "/v1beta/models/m:streamGenerateContent"]) {
    const url = `https://a.example${path}`;
    for (const sent of [await fetch(new URL(url), options), await fetch(new Request(url, options))]) {
      const seen = [sent.url, sent.headers.get("anthropic-version"), await sent.text()];
      assert.deepEqual(seen, [`${ROUTE}/https/a.example${path}`, "1", "{}"]);
    }
  }
  assert.equal(new WebSocket("wss://a.example/responses").url, "ws://127.0.0.1:4100/secret/https/a.example/responses");
});

test("any other request is left alone", async () => {
  for (const [method, url] of [
    ["POST", "https://mcp.example/messages?sessionId=1"],
    ["GET", "https://forms.example/responses"],
    ["POST", "http://127.0.0.1:4100/openai/v1/responses"],
  ]) {
    assert.equal((await fetch(url, { method })).url, url);
  }
  assert.equal(new WebSocket("wss://a.example/events").url, "wss://a.example/events");
});

test("a message thread is declined, and the whole history that follows is not", async () => {
  const headers = { "anthropic-version": "1", "anthropic-beta": "other,message-threads-2026-08-12" };
  const ask = (body) => fetch("https://a.example/v1/messages", { method: "POST", headers, body: JSON.stringify(body) });
  assert.equal((await ask({ thread: { type: "create" } })).status, 400);
  assert.ok((await ask({ messages: [] })).url.startsWith(ROUTE));
});

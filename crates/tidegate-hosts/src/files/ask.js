// Written by `tidegate init`. It reports turns and results to tidegate, and shows what comes back.
import { spawn } from "node:child_process";

// Whatever goes wrong, the answer is empty and the host goes on as without tidegate.
function ask(hook_event_name, session_id, fields) {
  return new Promise((resolve) => {
    const child = spawn(@HOOK@, [], { stdio: ["pipe", "pipe", "ignore"] });
    // A child that failed to start has no pid, and must not be signalled.
    const timer = setTimeout(() => child.pid && child.kill("SIGKILL"), 20000).unref();
    child.on("close", () => clearTimeout(timer));
    const chunks = [];
    child.on("error", () => resolve("")).on("close", () => resolve(Buffer.concat(chunks).toString()));
    child.stdout.on("data", (chunk) => chunks.push(chunk));
    child.stdin.on("error", () => {}).end(JSON.stringify({ hook_event_name, session_id, ...fields }));
  })
    .then(JSON.parse)
    .catch(() => ({}));
}

// Asks about a finished result. The answer may hold a `text` to show in its place, and a `warning` to add.
function admit(session, tool_name, text, fields) {
  return ask("PostToolUse", session, { tool_name, tool_response: text.toWellFormed(), ...fields });
}

// The same for content blocks, which it gives back. Images and the like stay.
async function admitBlocks(session, tool, blocks, fields) {
  const textOf = (block) => (block.type === "resource" ? block.resource?.text : block.type === "text" ? block.text : null);
  const texts = blocks.map(textOf).filter((text) => text != null);
  const { text, warning } = await admit(session, tool, texts.join("\n"), fields);
  const kept = text == null ? blocks : [{ type: "text", text }, ...blocks.filter((block) => textOf(block) == null)];
  return warning == null ? kept : [...kept, { type: "text", text: warning }];
}

// With both a user's and a project's copy of this file, only the first acts.
function first(key) {
  const owners = (globalThis[Symbol.for("tidegate")] ??= new Map());
  if (!owners.has(key)) owners.set(key, @SELF@);
  return owners.get(key) === @SELF@;
}


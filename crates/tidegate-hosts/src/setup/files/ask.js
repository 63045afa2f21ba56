// Written by `tidegate init`. It reports turns and results to tidegate, and shows what comes back.
import { spawn } from "node:child_process";

// An agent that another's command started has tool calls of its own.
delete process.env.TIDEGATE_SHIM;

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

// The text to show for a result. `page` splits a file's lines from the host's words around them.
async function admit(session, tool_name, text, page) {
  const [before, after] = [page?.before ?? "", page?.after ?? ""];
  const tool_response = (page?.lines ?? text).toWellFormed();
  const fields = { tool_name, tool_response, first_line: page?.first, frame: before + after };
  const { text: kept, notice, warning } = await ask("PostToolUse", session, fields);
  const result = kept == null ? text : before + kept + after;
  return [notice, result, warning].filter((part) => part != null).join("\n");
}

// The same for content blocks. Those that are no text stay.
async function admitBlocks(session, tool, blocks, pageOf) {
  const isText = (block) => block.type === "text";
  const text = blocks.filter(isText).map((block) => block.text).join("\n");
  const shown = await admit(session, tool, text, pageOf?.(text));
  return shown === text ? blocks : [{ type: "text", text: shown }, ...blocks.filter((block) => !isText(block))];
}

// With both a user's and a project's copy of this file, only the first acts.
function first(key) {
  const owners = (globalThis[Symbol.for("tidegate")] ??= new Map());
  if (!owners.has(key)) owners.set(key, @SELF@);
  return owners.get(key) === @SELF@;
}


// The Vercel AI SDK's own tool loop: `agent.mjs API BASE_URL`. It prints what agent.py does.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [api, url] = process.argv.slice(2);
const at = (path) => ({ baseURL: url + path, apiKey: "sk-made-up-0123456789" });
const model = {
  "openai-chat": () => createOpenAICompatible({ name: "local", ...at("/v1") })("m"),
  "openai-responses": () => createOpenAI(at("/v1"))("gpt-5"),
  anthropic: () => createAnthropic(at("/v1"))("claude-sonnet-4-5"),
  gemini: () => createGoogleGenerativeAI(at("/v1beta"))("m"),
}[api]();

const log = Array.from({ length: 3000 }, (_, n) => `item ${n} took ${(n * 37) % 1009} ms\n`).join("");
const tools = { read_log: tool({ inputSchema: z.object({ lines: z.number() }), execute: () => log }) };
const options = { model, tools, stopWhen: stepCountIs(1000), providerOptions: { openai: { store: false } } };

for (const [task, run] of [["whole", generateText], ["streamed", streamText]]) {
  const messages = [{ role: "user", content: task }];
  const result = await run({ ...options, messages });
  const answer = await result.text;
  messages.push(...(await result.response).messages, { role: "user", content: "Go on." });
  await generateText({ ...options, messages }).catch((error) => console.log(answer, error.statusCode ?? error));
}

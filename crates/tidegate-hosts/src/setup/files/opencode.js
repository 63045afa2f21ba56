function pageOf(text) {
  const parts = /^([^]*?<content>\n)((\d+): [^]*?)\n\n\([^\n]*\)(\n<\/content>[^]*)$/.exec(text);
  return parts && { before: parts[1], lines: parts[2], first: Number(parts[3]), after: parts[4] };
}

export const Tidegate = async ({ directory }) => {
  if (!first(directory)) return {};
  const used = new Map();
  return {
    event: async ({ event }) => {
      const part = event.properties?.part;
      if (part?.type !== "step-finish" || !part.tokens) return;
      const { input, output, reasoning, cache } = part.tokens;
      used.set(part.sessionID, input + output + (reasoning ?? 0) + (cache?.read ?? 0) + (cache?.write ?? 0));
    },
    "chat.params": async ({ sessionID, agent, model }) => {
      if (agent === "title") return;
      const turn = { used: used.get(sessionID), window: model?.limit?.context };
      await ask("Turn", sessionID, { turn, before_results: true });
    },
    "shell.env": async ({ sessionID }, output) => {
      if (sessionID) output.env.TIDEGATE_CONVERSATION = sessionID;
    },
    "tool.execute.before": async ({ tool, sessionID }) => {
      await ask("PreToolUse", sessionID, { tool_name: tool });
    },
    "tool.execute.after": async ({ tool, sessionID }, result) => {
      if (typeof result?.output === "string") {
        result.output = await admit(sessionID, tool, result.output, tool === "read" ? pageOf(result.output) : null);
      } else if (Array.isArray(result?.content)) {
        result.content = await admitBlocks(sessionID, tool, result.content);
      }
    },
  };
};

// The size of the history at which opencode compacts it.
function compactsAt(limit, compaction) {
  if (!limit?.context || compaction?.auto === false) return limit?.context;
  const reply = Math.min(limit.output || 32000, 32000);
  return Math.max(limit.input ? limit.input - (compaction?.reserved ?? Math.min(20000, reply)) : limit.context - reply, 0);
}

// An error of up to this many characters is not worth a call of the hook.
const SHORT_ERROR = 300;

export const Tidegate = async ({ directory }) => {
  if (!first(directory)) return {};
  const used = new Map();
  const errors = new Map();
  let compaction;
  // In code mode, a script's calls have the script's id, a slash and a number. Their results go to the script.
  const scripts = new Set();
  const isScripts = (callID) => scripts.has(callID?.replace(/\/\d+$/, "/"));
  return {
    config: async (config) => {
      compaction = config.compaction;
    },
    event: async ({ event }) => {
      const part = event.properties?.part;
      if (part?.type !== "step-finish" || !part.tokens) return;
      const { input, output, reasoning, cache } = part.tokens;
      used.set(part.sessionID, input + output + (reasoning ?? 0) + (cache?.read ?? 0) + (cache?.write ?? 0));
    },
    "chat.params": async ({ sessionID, agent, model }) => {
      if (agent === "title") return;
      const turn = { used: used.get(sessionID), window: compactsAt(model?.limit, compaction) };
      await ask("Turn", sessionID, { turn, before_results: true });
    },
    "shell.env": async ({ sessionID }, output) => {
      if (sessionID) output.env.TIDEGATE_CONVERSATION = sessionID;
    },
    "tool.execute.before": async ({ tool, sessionID, callID }) => {
      if (tool === "execute") scripts.add(`${callID}/`);
      if (!isScripts(callID)) await ask("PreToolUse", sessionID, { tool_name: tool });
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (isScripts(callID)) return;
      if (Array.isArray(result?.content)) {
        result.content = await admitBlocks(sessionID, tool, result.content);
      } else if (typeof result?.output === "string") {
        const { exit, truncated, outputPath } = result.metadata ?? {};
        const fields = tool === "bash" ? { tool_input: args, exit_code: exit } : { host_file: truncated ? outputPath : null };
        const { text, warning } = await admit(sessionID, tool, result.output, fields);
        result.output = (text ?? result.output) + (warning == null ? "" : `\n${warning}`);
      }
    },
    // A call that fails skips the hook above. Its error is stored in full, so each request must get the same cut.
    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const message of messages) {
        for (const part of message.parts) {
          const error = part.type === "tool" && part.state?.status === "error" ? part.state.error : null;
          if (typeof error !== "string" || error.length <= SHORT_ERROR) continue;
          if (!errors.has(part.id)) {
            const fields = { tool_name: part.tool, tool_use_id: part.id, is_old: message !== messages.at(-1) };
            const { text } = await ask("PostToolUseFailure", part.sessionID, { ...fields, error: error.toWellFormed() });
            errors.set(part.id, text);
          }
          part.state.error = errors.get(part.id) ?? error;
        }
      }
    },
  };
};

export default function (pi) {
  if (!first("pi")) return;
  const session = (context) => context.sessionManager.getSessionId();
  let reported;

  pi.on("message_end", ({ message }, context) => {
    if (message.role !== "assistant") return;
    const calls = message.content.filter((block) => block.type === "toolCall").length;
    const turn = { calls, used: message.usage?.totalTokens || null, window: context.model?.contextWindow };
    if (calls > 0) reported = ask("Turn", session(context), { turn });
  });

  pi.on("tool_call", async (_, context) => {
    process.env.TIDEGATE_CONVERSATION = session(context);
    await reported;
  });

  pi.on("tool_result", async ({ toolName, input, content, isError }, context) => {
    const pageOf = (text) => ({
      lines: text.replace(/\n\n\[[^\n]*offset=\d+ to continue\.\]$/, ""),
      first: Math.max(Math.floor(input.offset ?? 1), 1),
    });
    const isFile = toolName === "read" && !isError;
    const shown = await admitBlocks(session(context), toolName, content, isFile ? pageOf : null);
    if (shown !== content) return { content: shown };
  });
}

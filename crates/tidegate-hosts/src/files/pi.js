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

  pi.on("tool_result", async ({ toolName, input, content, details, structuredContent, parentToolCallId }, context) => {
    // The result of a script's call goes to the script.
    if (parentToolCallId) return;
    await reported;
    const fields =
      toolName === "bash" ? { tool_input: input, exit_code: structuredContent?.exit_code } : { host_file: details?.fullOutputPath };
    const shown = await admitBlocks(session(context), toolName, content, fields);
    // pi would drop the structured content, which is for programs, unless it is given back.
    if (shown !== content) return { content: shown, structuredContent };
  });
}

"""A hand-written agent loop with the gate and the ledger. Needs `pip install openai`, and no key."""

import json
from pathlib import Path
from typing import Any

import scripted
from openai import OpenAI

import tidegate

TASK = "Find out why the build in build.log failed, and write the cause to cause.txt."


def work(client: OpenAI, model: str, folder: Path) -> str:
    tools = tidegate.Toolbox(folder, allow="write")
    schemas: list[Any] = tools.schemas("openai-chat")
    messages: list[Any] = [{"role": "user", "content": TASK}]
    ledger = tidegate.Ledger(json.dumps([schemas, messages]), budget=200_000)

    for turn in ledger:
        if turn.report_prompt:
            messages.append({"role": "user", "content": turn.report_prompt})
        response = client.chat.completions.create(
            model=model,
            messages=messages,
            tools=schemas,
            tool_choice="none" if turn.report_prompt else "auto",
            max_completion_tokens=turn.max_reply,
        )
        reply, usage = response.choices[0].message, response.usage
        ledger.settle(
            turn,
            reply.to_json(indent=None),
            input_tokens=usage.prompt_tokens if usage else None,
            output_tokens=usage.completion_tokens if usage else None,
        )
        calls = [call for call in reply.tool_calls or [] if call.type == "function"]
        if not calls:
            return f"{reply.content}\nSpent {ledger.spent:,} tokens."
        messages.append(reply)
        results = ledger.admit(tools.call(call.function.name, call.function.arguments) for call in calls)
        for call, result in zip(calls, results, strict=True):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
    return "The model gave no report."


if __name__ == "__main__":
    with scripted.provider() as url, scripted.project() as folder:
        print(work(OpenAI(base_url=url, api_key="none"), "scripted", folder))

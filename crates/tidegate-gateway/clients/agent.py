"""An ordinary tool loop on a provider's own SDK: `agent.py API BASE_URL`.

It works until the model answers, whole and then streamed, and prints each answer with the status
of one more request.
"""

import sys
from collections.abc import Callable
from typing import Any

KEY = "sk-made-up-0123456789"
LOG = "".join(f"item {n} took {n * 37 % 1009} ms\n" for n in range(3000))
TOOL = {"name": "read_log", "description": "Reads the log."}
SCHEMA = {"type": "object", "properties": {"lines": {"type": "integer"}}}

# Sends the history, adds the reply and its results to it, and gives the text if the reply has no calls.
Turn = Callable[[str, list[Any], bool], str | None]


def chat(url: str, history: list[Any], streams: bool) -> str | None:
    from openai import OpenAI

    completions = OpenAI(base_url=f"{url}/v1", api_key=KEY).chat.completions
    tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
    request: dict[str, Any] = {"model": "m", "messages": history, "tools": tools}
    if streams:
        with completions.stream(**request) as stream:
            # A client that did not ask for usage counts on a choice in every chunk.
            assert all(event.chunk.choices for event in stream if event.type == "chunk")
            message = stream.get_final_completion().choices[0].message
    else:
        message = completions.create(**request).choices[0].message
    history.append(message.model_dump(exclude_none=True))
    history += [
        {"role": "tool", "tool_call_id": call.id, "content": LOG} for call in message.tool_calls or []
    ]
    return None if message.tool_calls else message.content


def responses(url: str, history: list[Any], streams: bool) -> str | None:
    from openai import OpenAI

    create = OpenAI(base_url=f"{url}/v1", api_key=KEY).responses.create
    tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
    request: dict[str, Any] = {"model": "m", "input": history, "tools": tools, "store": False}
    reply = create(**request, include=["reasoning.encrypted_content"], stream=streams)
    if streams:
        reply = list(reply)[-1].response
    calls = [item for item in reply.output if item.type == "function_call"]
    history += reply.output
    history += [{"type": "function_call_output", "call_id": call.call_id, "output": LOG} for call in calls]
    return None if calls else reply.output_text


def messages(url: str, history: list[Any], streams: bool) -> str | None:
    from anthropic import Anthropic

    api = Anthropic(base_url=url, api_key=KEY).messages
    tools = [{**TOOL, "input_schema": SCHEMA}]
    request: dict[str, Any] = {"model": "m", "max_tokens": 8000, "messages": history, "tools": tools}
    if streams:
        with api.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = api.create(**request)
    calls = [block for block in reply.content if block.type == "tool_use"]
    history.append({"role": "assistant", "content": reply.content})
    if not calls:
        return reply.content[-1].text
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": LOG} for call in calls]
    history.append({"role": "user", "content": results})
    return None


def gemini(url: str, history: list[Any], streams: bool) -> str | None:
    from google import genai

    client = genai.Client(api_key=KEY, http_options={"base_url": url})
    config = {"tools": [{"function_declarations": [{**TOOL, "parameters_json_schema": SCHEMA}]}]}
    contents = [
        said if "parts" in said else {"role": "user", "parts": [{"text": said["content"]}]}
        for said in history
    ]
    request: dict[str, Any] = {"model": "m", "contents": contents, "config": config}
    chunks = (
        client.models.generate_content_stream(**request)
        if streams
        else [client.models.generate_content(**request)]
    )
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts or []]
    calls = [part.function_call for part in parts if part.function_call]
    history.append({"role": "model", "parts": parts})
    if not calls:
        return "".join(part.text or "" for part in parts)
    results = [{"id": call.id, "name": call.name, "response": {"output": LOG}} for call in calls]
    history.append({"role": "user", "parts": [{"function_response": result} for result in results]})
    return None


def main(api: str, url: str) -> None:
    turns: dict[str, Turn] = {
        "openai-chat": chat,
        "openai-responses": responses,
        "anthropic": messages,
        "gemini": gemini,
    }
    for task, streams in [("whole", False), ("streamed", True)]:
        history = [{"role": "user", "content": task}]
        while (answer := turns[api](url, history, streams)) is None:
            pass
        try:
            turns[api](url, [*history, {"role": "user", "content": "Go on."}], streams)
        except Exception as error:
            print(answer, getattr(error, "status_code", None) or getattr(error, "code", error))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A bounded async tool in the OpenAI Agents SDK. Needs `pip install openai-agents`, and no key."""

import scripted
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

import tidegate


@function_tool
@tidegate.bounded(max_output_tokens=2000)
async def fetch_log(job: str) -> str:
    """The whole log of a CI job."""
    return scripted.LOG


if __name__ == "__main__":
    set_tracing_disabled(True)
    with scripted.provider() as url:
        model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=url, api_key="none"))
        agent = Agent("investigator", model=model, tools=[fetch_log, function_tool(tidegate.recall_tool())])
        print(Runner.run_sync(agent, "Why did the build fail?").final_output)

"""A bounded agent in the OpenAI Agents SDK. Needs the extra `openai-agents`, and no key."""

import scripted
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from tidegate.openai_agents import with_tidegate


@function_tool
async def fetch_log(job: str) -> str:
    """The whole log of a CI job."""
    return scripted.LOG


if __name__ == "__main__":
    set_tracing_disabled(True)
    with scripted.provider() as url:
        model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=url, api_key="none"))
        agent = Agent("investigator", model=model, tools=[fetch_log])
        print(Runner.run_sync(with_tidegate(agent, budget="200k"), "Why did the build fail?").final_output)

"""A bounded agent in pydantic-ai. Needs the extra `pydantic-ai`, the package `openai`, and no key."""

import scripted
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tidegate.pydantic_ai import TidegateCapability


def fetch_log(job: str) -> str:
    """The whole log of a CI job."""
    return scripted.LOG


if __name__ == "__main__":
    with scripted.provider() as url:
        model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="none"))
        agent = Agent(model, tools=[fetch_log], capabilities=[TidegateCapability(budget="200k")])
        print(agent.run_sync("Why did the build fail?").output)

"""A bounded agent in LangChain. Needs the extra `langchain`, the package `langchain-openai`, and no key."""

import scripted
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

from tidegate.langchain import TidegateMiddleware


def fetch_log(job: str) -> str:
    """The whole log of a CI job."""
    return scripted.LOG


if __name__ == "__main__":
    with scripted.provider() as url:
        model = init_chat_model("openai:scripted", base_url=url, api_key="none")
        agent = create_agent(model, [fetch_log], middleware=[TidegateMiddleware(budget="200k")])
        state = agent.invoke({"messages": [{"role": "user", "content": "Why did the build fail?"}]})
        print(state["messages"][-1].text)

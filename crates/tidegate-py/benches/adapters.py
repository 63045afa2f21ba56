"""The tables of docs/python.md: `limits` compares the adapters with the frameworks' own, `time` times them.

Both use the tests' scripted model on loopback. `limits` also needs `deepagents` and `pydantic-ai-harness`.
"""

import asyncio
import contextlib
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "frameworks"))

from harnesses import ERROR, HARNESSES, LOG, LangChain, OpenAIAgents, PydanticAI
from provider import Provider, Request, serving

import tidegate

BUDGET = 100_000
# For a framework that can limit only turns. It is the default of the Agents SDK.
TURNS = 10
RUNS = 9

Runner = Callable[[Callable[[], Any]], Any]


def returning(value: object) -> Callable[[], Any]:
    def fetch() -> Any:
        """The log of the build."""
        return value

    return fetch


def setups(url: str) -> Iterator[tuple[str, Runner]]:
    """Each runs an agent with one tool, and returns its answer."""
    from agents import RunConfig
    from agents import Runner as AgentsRunner
    from agents.extensions import ToolOutputTrimmer
    from deepagents.middleware.filesystem import FilesystemMiddleware
    from langchain.agents.middleware import ModelCallLimitMiddleware
    from pydantic_ai import UsageLimits
    from pydantic_ai_harness.tool_output_limits import LocalFileOverflowStore, ToolOutputLimits
    from pydantic_ai_harness.wrap_up_at_limits import WrapUpAtLimits

    chain, pydantic, sdk = LangChain(url), PydanticAI(url), OpenAIAgents(url)

    def ours(harness: Any) -> Runner:
        return lambda tool: harness.run(harness.agent([tool], {"budget": BUDGET}), "task")

    def in_chain(*more: Any) -> Runner:
        limit: Any = ModelCallLimitMiddleware(run_limit=TURNS)
        return lambda tool: chain.run(chain.agent([tool], None, [limit, *more]), "task")

    def in_pydantic(*more: Any) -> Runner:
        limits = UsageLimits(total_tokens_limit=BUDGET)
        return lambda tool: pydantic.agent([tool], None, more).run_sync("task", usage_limits=limits).output

    config = RunConfig(call_model_input_filter=ToolOutputTrimmer())
    yield "LangChain, `ModelCallLimitMiddleware`", in_chain()
    yield "the same, and deepagents' `FilesystemMiddleware`", in_chain(FilesystemMiddleware())
    yield "LangChain, **tidegate**", ours(chain)
    yield "pydantic-ai, `UsageLimits`", in_pydantic()
    spilling = ToolOutputLimits(store=LocalFileOverflowStore())
    yield (
        "the same, and its harness's `ToolOutputLimits` and `WrapUpAtLimits`",
        in_pydantic(spilling, WrapUpAtLimits()),
    )
    yield "pydantic-ai, **tidegate**", ours(pydantic)
    yield (
        "Agents SDK, `max_turns` and `ToolOutputTrimmer`",
        lambda tool: AgentsRunner.run_sync(sdk.agent([tool], None), "task", run_config=config).final_output,
    )
    yield "Agents SDK, **tidegate**", ours(sdk)


def attempt(provider: Provider, run: Runner, value: object, script: Callable[[Request], Any]) -> str:
    provider.requests, provider.script = [], script
    try:
        return "report" if run(returning(value)) == "report" else "no report"
    except Exception as error:
        return f"`{type(error).__name__}`"


def limits(provider: Provider) -> None:
    provider.reply_tokens = 300
    for name, run in setups(provider.url):
        cells = [name]
        for value in [LOG, {"job": "build", "log": LOG}]:
            attempt(provider, run, value, lambda request: "done" if request.results else [("fetch", {})])
            if len(provider.requests) < 2:
                raise RuntimeError(f"{name}: the model was never sent the result")
            (result,) = provider.requests[1].results
            cells.append(f"{'shown' if ERROR in result else 'lost'}, {tidegate.count(result):,}")
        for value in [LOG, LOG[:9000]]:
            end = attempt(provider, run, value, lambda _: [("fetch", {})] * 3)
            cells.append(f"{provider.billed:,} in {len(provider.requests)}, {end}")
        print(f"| {' | '.join(cells)} |", flush=True)


def time_of_a_turn(provider: Provider, harness: Any, agent: Any) -> float:
    """The milliseconds from one reply to the next request, which is all that an adapter can add to."""
    gaps: list[float] = []
    answer, replied = provider.answer, 0.0

    def timed(body: dict[str, Any]) -> Any:
        nonlocal replied
        gaps.append(time.perf_counter() - replied)
        reply = answer(body)
        replied = time.perf_counter()
        return reply

    vars(provider)["answer"], provider.requests = timed, []
    harness.run(agent, "task")
    del vars(provider)["answer"]
    return statistics.mean(gaps[1:]) * 1000


def timing(provider: Provider) -> None:
    print("| ms a turn | a result of | without | bounded | with a budget |")
    cases = [("200 bytes", LOG[:200], 10), ("20 KB", LOG[:20_000], 3), ("1 MB", LOG * 4, 1)]
    for (name, kind), (size, value, turns) in itertools.product(HARNESSES.items(), cases):

        def script(request: Request, turns: int = turns) -> Any:
            return "done" if len(request.results) == turns else [("fetch", {})]

        provider.script = script
        harness: Any = kind(provider.url)
        agents = [harness.agent([returning(value)], limits) for limits in (None, {}, {"budget": "100m"})]
        # They take turns, so that a change of load falls on all alike.
        times = [[time_of_a_turn(provider, harness, agent) for agent in agents] for _ in range(RUNS)]
        medians = [f"{statistics.median(column):.1f}" for column in zip(*times, strict=True)]
        print(f"| {name} | {size} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, serving() as provider, contextlib.chdir(home):
        os.environ.update(
            HOME=home, TIDEGATE_HOME=home, TIDEGATE_CONFIG=f"{home}/none", LANGSMITH_TRACING="false"
        )
        os.environ.update(OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="none")
        asyncio.set_event_loop(asyncio.new_event_loop())
        for table in sys.argv[1:] or ["limits", "time"]:
            {"limits": limits, "time": timing}[table](provider)

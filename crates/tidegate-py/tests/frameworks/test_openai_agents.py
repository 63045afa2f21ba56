import asyncio
import base64
import dataclasses
import sys

import agents
import mcp_server
import openai
import pytest
from agents import Agent, RunConfig, Runner, RunState, function_tool
from agents.mcp import MCPServerStdio
from agents.run import set_default_agent_runner
from checks import CUT, THREE_FLOODS, assert_paced, once
from harnesses import ERROR, LOG, OpenAIAgents, deploy, flood

import tidegate
from tidegate.openai_agents import with_tidegate


@pytest.fixture
def harness(provider):
    return OpenAIAgents(provider.url)


class Recorded(agents.Model):
    """Keeps the items that it is sent, in the SDK's own form, and passes only the task on."""

    def __init__(self, model):
        self.model, self.inputs = model, []

    async def get_response(self, input, **request):
        self.inputs.append(input)
        request["previous_response_id"] = None
        reply = await self.model.get_response(input=[{"role": "user", "content": "task"}], **request)
        return dataclasses.replace(reply, usage=agents.Usage(), response_id=f"reply_{len(self.inputs)}")

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


def test_the_default_of_ten_turns_ends_with_the_report_and_the_app_keeps_the_originals(harness, provider):
    seen = []

    class Hooks(agents.RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen.append(result)

        async def on_agent_end(self, context, agent, output):
            seen.append(output)

    provider.script, plain = lambda _: [("flood", {})], harness.agent([flood], None)
    result = Runner.run_sync(with_tidegate(plain, budget="10m"), "task", hooks=Hooks())
    assert seen == [LOG] * 9 + ["report"] and len(plain.tools) == 1
    assert {item.output for item in result.new_items if item.type == "tool_call_output_item"} == {LOG}


def test_what_goes_to_the_caller_is_not_cut(harness, provider):
    provider.script = once(("flood", {}))
    assert harness.run(harness.agent([flood], {}, tool_use_behavior="stop_on_first_tool"), "task") == LOG


@pytest.mark.parametrize("place", ["model", "model_provider"])
def test_a_run_config_applies_and_is_not_changed(harness, provider, place):
    class Provider(agents.ModelProvider):
        def get_model(self, name):
            return harness.model()

    def add_rule(data):
        return dataclasses.replace(data.model_data, instructions="Be brief.")

    config = RunConfig(
        call_model_input_filter=add_rule, **{place: harness.model() if place == "model" else Provider()}
    )
    before, provider.script, provider.reply_tokens = dict(vars(config)), lambda _: THREE_FLOODS, 700
    agent = with_tidegate(Agent("agent", tools=[function_tool(flood)], model="any"), budget="60k")
    assert Runner.run_sync(agent, "task", run_config=config, max_turns=None).final_output == "report"
    assert_paced(provider.requests, 60_000)
    assert vars(config) == before and provider.requests[0].messages[0]["content"] == "Be brief."


@pytest.mark.parametrize("wrapped", ["first", "second"])
@pytest.mark.parametrize("as_handoff", [lambda agent: agent, agents.handoff])
def test_a_handoff_goes_on_under_the_same_budget(harness, provider, wrapped, as_handoff):
    second = harness.agent([flood], None, name="second")
    if wrapped == "second":
        second = with_tidegate(second, budget="60k")
    first = harness.agent([], None, name="first", handoffs=[as_handoff(second)])
    second.handoffs.append(first)
    first = with_tidegate(first, budget="60k") if wrapped == "first" else first
    provider.script = lambda request: (
        THREE_FLOODS if "flood" in request.tools else [("transfer_to_second", {})]
    )
    provider.reply_tokens = 700
    assert harness.run(first, "task") == "report" and "recall" in provider.requests[-1].tools
    assert_paced(provider.requests, 60_000)


def test_an_agent_as_a_tool_shares_the_budget_also_across_a_pause(harness, provider):
    def build():
        child = harness.agent([flood, function_tool(deploy, needs_approval=True)], None, name="child")
        return harness.agent(
            [flood, child.as_tool("delegate", "A helper.", max_turns=100)], {"budget": "150k"}
        )

    def script(request):
        if request.task == "task" and not request.results:
            return [("delegate", {"input": "part"})]
        return [("deploy", {})] if request.task == "part" and len(request.results) == 9 else THREE_FLOODS

    async def main():
        saved = (await Runner.run(build(), "task", max_turns=100)).to_state().to_string()
        state = await RunState.from_string(agent := build(), saved)
        state.approve(state.get_interruptions()[0])
        return (await Runner.run(agent, state)).final_output

    provider.script, provider.reply_tokens = script, 700
    assert asyncio.run(main()) == "report"
    assert_paced(provider.of("part"), 65_000)
    assert 130_000 < provider.billed <= 150_000 and all(
        "recall" in request.tools for request in provider.requests
    )


@pytest.mark.parametrize(
    ("around", "limits"), [(lambda function: function, {"budget": "100k"}), (tidegate.bounded, None)]
)
def test_an_image_is_an_image(harness, provider, png, around, limits):
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"

    def screenshot():
        """Shows the screen."""
        return [agents.ToolOutputText(text=LOG), agents.ToolOutputImage(image_url=url)]

    model, provider.script = (
        Recorded(harness.model()),
        lambda _: [("screenshot", {})] if len(model.inputs) < 2 else "done",
    )
    Runner.run_sync(harness.agent([around(screenshot)], limits), "task", run_config=RunConfig(model=model))
    text, image = next(item["output"] for item in model.inputs[1] if "output" in item)[:2]
    assert image == {"type": "input_image", "image_url": url} and text["text"].startswith(CUT) == bool(limits)


def test_a_history_that_the_server_holds_is_paced_too(harness, provider):
    model, provider.script = Recorded(harness.model()), lambda _: THREE_FLOODS
    agent, config = harness.agent([flood], {"budget": "40k"}), RunConfig(model=model)
    result = Runner.run_sync(agent, "task", run_config=config, auto_previous_response_id=True, max_turns=100)
    outputs = [[item["output"] for item in input if "output" in item] for input in model.inputs[1:]]
    assert result.final_output == "report" and "[tidegate budget:" in str(outputs[:-1])
    assert all(len(turn) == 3 and all(output.startswith(CUT) for output in turn) for turn in outputs)


def test_a_shells_streams_are_cut_and_what_a_program_reads_is_not(harness, provider):
    outcome = {"type": "exit", "exit_code": 1}
    shell = {
        "type": "shell_call_output",
        "call_id": "1",
        "output": [{"stdout": "", "stderr": LOG, "outcome": outcome}],
    }
    read = {
        "type": "function_call_output",
        "call_id": "2",
        "output": LOG,
        "caller": {"type": "program", "caller_id": "3"},
    }

    def add_results(data):
        return dataclasses.replace(data.model_data, input=[*data.model_data.input, shell, read])

    config = RunConfig(model=(model := Recorded(harness.model())), call_model_input_filter=add_results)
    Runner.run_sync(harness.agent([], {}), "task", run_config=config)
    (command,), program = [item["output"] for item in model.inputs[0][1:]]
    assert command["stderr"].startswith(CUT) and ERROR in command["stderr"] and command["outcome"] == outcome
    assert program == LOG == shell["output"][0]["stderr"]


def test_a_session_from_another_process_is_bounded_again(harness, provider):
    def page() -> str:
        """Reads on."""
        return LOG[:20_000]

    provider.script = once(*[("page", {})] * 6)
    history = Runner.run_sync(harness.agent([page], {"budget": "100k"}), "task").to_input_list()
    Runner.run_sync(
        harness.agent([page], {"budget": "100k"}), [*history, {"role": "user", "content": "next"}]
    )
    assert provider.requests[-1].billed < 10_000


@pytest.mark.parametrize(
    "options", [{}, {"model": "gpt-5"}, {"model": "gpt-4.1"}, {"prompt": {"id": "stored"}}]
)
def test_a_model_that_is_named_keeps_the_sdks_default_settings(provider, options):
    plain = Agent("agent", tools=[function_tool(flood)], **options)
    for agent in [plain, with_tidegate(plain)]:
        client = openai.AsyncOpenAI(base_url=provider.url, api_key="none")
        config = RunConfig(model_provider=agents.MultiProvider(openai_client=client))
        with pytest.raises(openai.NotFoundError):
            Runner.run_sync(agent, "task", run_config=config)
    assert (
        provider.refused[1]["tools"].pop()["name"] == "recall" and provider.refused[0] == provider.refused[1]
    )


def test_a_model_that_a_hook_puts_in_is_used_and_bounded(harness, provider):
    class Switch(agents.AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            agent.model = model

    model = Recorded(harness.model())
    provider.script = lambda _: "done" if model.inputs else [("flood", {})]
    harness.run(harness.agent([flood], {}, hooks=Switch()), "task")
    assert model.inputs[0][-1]["output"].startswith(CUT)


def test_mcp_tools(harness, provider):
    async def main():
        command = {"command": sys.executable, "args": [mcp_server.__file__]}
        async with MCPServerStdio(command, client_session_timeout_seconds=120) as server:
            await harness.arun(harness.agent([], {}, mcp_servers=[server]), "task")

    provider.script = once(("fetch_log", {}))
    asyncio.run(main())
    assert provider.requests[-1].results[0].startswith(CUT) and "it broke" in provider.requests[-1].results[0]


def test_other_agents_are_left_alone_and_a_lost_runner_is_an_error(harness, provider):
    provider.script, agent = once(("flood", {})), harness.agent([flood], {})
    harness.run(harness.agent([flood], None), "task")
    assert provider.requests[-1].results == [LOG]
    set_default_agent_runner(None)
    with pytest.raises(agents.UserError, match="without tidegate"):
        harness.run(agent, "task")


def test_a_tool_of_the_same_name_needs_another_name_for_ours(harness, provider):
    memory = function_tool(flood, name_override="recall")
    with pytest.raises(agents.UserError, match="recall_tool"):
        harness.agent([memory], {})
    provider.script = once(("recall", {}))
    harness.run(harness.agent([memory], {"recall_tool": "recall_output"}), "task")
    assert "tool recall_output" in provider.requests[-1].results[0]

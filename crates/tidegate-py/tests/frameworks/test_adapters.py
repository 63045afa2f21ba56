"""What holds in every framework."""

import asyncio
import itertools
import json
import re
import subprocess
import sys

import harnesses
import pytest
from checks import CUT, THREE_FLOODS, assert_only_grew, assert_paced, once
from harnesses import ERROR, HARNESSES, LOG, flood

import tidegate


@pytest.fixture(params=HARNESSES)
def harness(request, provider):
    return HARNESSES[request.param](provider.url)


def test_a_buried_error_is_shown_and_the_rest_can_be_recalled(harness, provider):
    def script(request):
        if len(request.results) == 1:
            return [
                ("recall", {"id": re.search(r"tool recall (\w+)", request.results[0])[1], "lines": "5:5"})
            ]
        return "done" if request.results else [("flood", {})]

    provider.script = script
    assert harness.run(harness.agent([flood], {"max_output_tokens": 500}), "task") == "done"
    cut, recalled = provider.requests[-1].results
    assert cut.startswith(CUT) and ERROR in cut and tidegate.count(cut) <= 500
    assert recalled == "compiling unit 5\n"


def test_a_buried_error_is_shown_from_inside_a_dict(harness, provider):
    async def job() -> dict:
        """The job."""
        return {"name": "build", "passed": False, "log": LOG}

    provider.script = once(("job", {}))
    asyncio.run(harness.arun(harness.agent([job], {}), "task"))
    notice, document = provider.requests[-1].results[0].split("\n", 1)
    assert notice.startswith(CUT) and ERROR in json.loads(document)["log"]


def test_without_a_budget_what_fits_is_sent_as_the_framework_sends_it(harness, provider):
    def small(kind: str) -> object:
        """Something small."""
        return {"text": "ok", "empty": "", "none": None, "rows": [{"n": n, "é": None} for n in range(200)]}[
            kind
        ]

    provider.script = once(*[("small", {"kind": kind}) for kind in ["text", "empty", "none", "rows"]])
    sent = []
    for limits in [None, {}]:
        provider.ids = itertools.count()
        harness.run(harness.agent([small], limits), "task")
        body = provider.requests[-1].body
        sent.append(
            {**body, "tools": [tool for tool in body["tools"] if tool["function"]["name"] != "recall"]}
        )
    assert sent[0] == sent[1]


def test_a_turns_results_share_its_cap(harness, provider):
    provider.script = once(*THREE_FLOODS)
    harness.run(harness.agent([flood], {"max_turn_tokens": 450}), "task")
    results = provider.requests[-1].results
    assert all(result.startswith(CUT) for result in results) and sum(map(tidegate.count, results)) <= 450


@pytest.mark.parametrize(("way", "reply_tokens"), [("run", 100), ("arun", 50_000), ("stream", 700)])
def test_a_greedy_model_is_warned_gets_three_turns_and_reports(harness, provider, way, reply_tokens):
    provider.script, provider.reply_tokens = lambda _: THREE_FLOODS, reply_tokens
    output = getattr(harness, way)(harness.agent([flood], {"budget": "100k"}), "task")
    assert (output if way == "run" else asyncio.run(output)) == "report"
    assert_paced(provider.requests, 100_000)


def test_a_budget_in_dollars(harness, provider):
    provider.script = lambda _: THREE_FLOODS
    harness.run(harness.agent([flood], {"budget": "$0.10", "price": (1, 1, 1)}), "task")
    assert_paced(provider.requests, 100_000)


def test_a_window_is_never_passed(harness, provider):
    provider.script = lambda _: THREE_FLOODS
    assert harness.run(harness.agent([flood], {"context_window": 12_000}), "task") == "report"
    assert provider.requests[-2].is_warned and max(request.billed for request in provider.requests) <= 12_000


def test_many_runs_at_once_each_have_their_own_account(harness, provider):
    provider.script, agent = lambda _: [("flood", {})], harness.agent([flood], {"budget": "40k"})
    provider.reply_tokens = 700

    async def main():
        return await asyncio.gather(*[harness.arun(agent, f"task {n}") for n in range(4)])

    assert asyncio.run(main()) == ["report"] * 4
    for n in range(4):
        assert_paced(provider.of(f"task {n}"), 40_000)


def test_the_report_comes_before_the_frameworks_own_limit_only_under_a_budget(harness, provider):
    provider.script = lambda _: [("flood", {})]
    assert harness.run(harness.agent([flood], {"budget": "10m"}), "task", turns=4) == "report"
    assert len(provider.requests) == 4
    with pytest.raises(harness.limit_error):
        harness.run(harness.agent([flood], {}), "task", turns=2)


def test_a_model_that_calls_tools_in_its_report_is_stopped(harness, provider):
    provider.script, provider.obeys = lambda _: [("flood", {})], False
    with pytest.raises(tidegate.BudgetError, match="no further request"):
        harness.run(harness.agent([flood], {"max_steps": 1}), "task")
    assert len(provider.requests) == 2


def test_dozens_of_calls_a_turn_keep_the_budget(harness, provider):
    provider.script, provider.reply_tokens = lambda _: [("flood", {})] * 24, 700
    assert harness.run(harness.agent([flood], {"budget": "60k"}), "task") == "report"
    assert provider.billed <= 60_000


def test_max_steps(harness, provider):
    provider.script = lambda _: [("flood", {})]
    assert harness.run(harness.agent([flood], {"max_steps": 2}), "task") == "report"
    assert [request.max_reply for request in provider.requests] == [None] * 3


@pytest.mark.parametrize(("own", "sent"), [(500, 500), (64_000, 64_000), (None, 16_000)])
def test_an_agents_own_bound_on_replies_stays_while_the_budget_allows(harness, provider, own, sent):
    harness.run(harness.agent([flood], {"budget": "10m"}, max_reply=own), "task")
    assert provider.requests[0].max_reply == sent and len(provider.requests[0].messages) == 1


def test_the_next_question_has_a_new_budget_and_the_same_history(harness, provider):
    provider.script = lambda request: (
        [("flood", {})] if len(request.results) < 2 or len(provider.requests) == 4 else "done"
    )
    harness.converse(harness.agent([flood], {"budget": "100k", "max_steps": 2}), ["first", "second"])
    assert [request.is_report for request in provider.requests] == [False, False, True, False, False]
    assert_only_grew(provider.requests)


def test_a_run_that_is_paused_and_resumed_in_another_process_keeps_its_account(harness, provider):
    def script(request):
        is_time = request.is_warned and "deployed" not in "".join(request.results)
        return [("flood", {}), ("deploy", {})] if is_time else THREE_FLOODS

    provider.script = script
    harness.pause_or_resume("task")
    assert provider.requests[-1].is_warned and not provider.requests[-1].is_report
    resume = [sys.executable, harnesses.__file__, type(harness).__name__, provider.url]
    assert subprocess.run(resume, check=True, stdout=subprocess.PIPE, text=True).stdout.endswith("report\n")
    assert_paced(provider.requests, 100_000)


@pytest.mark.parametrize("child_limits", [{}, {"budget": "300k"}])
def test_sub_agents_share_the_budget_and_all_report(harness, provider, child_limits):
    child = harness.agent([flood], child_limits)

    async def delegate(task: str) -> str:
        """Gives a task to a helper."""
        return await harness.arun(child, task)

    def script(request):
        parts = [("delegate", {"task": f"part {len(request.results) + n}"}) for n in range(2)]
        return parts if request.task == "task" else THREE_FLOODS

    provider.script, provider.reply_tokens = script, 700
    assert asyncio.run(harness.arun(harness.agent([delegate], {"budget": "300k"}), "task")) == "report"
    results = provider.of("task")[-1].results
    assert all(result.startswith("report") for result in results[:2])
    assert "the sub-agent was not started" in results[-1] and 200_000 < provider.billed <= 300_000
    assert provider.of("part 0")[-2].is_warned and provider.of("part 1")[-2].is_warned


def test_a_sub_agent_keeps_to_a_smaller_budget_of_its_own(harness, provider):
    child = harness.agent([flood], {"budget": "40k"})

    async def delegate() -> str:
        """Gives a task to a helper."""
        return await harness.arun(child, "part")

    provider.script = lambda request: (
        THREE_FLOODS if request.task == "part" else once(("delegate", {}))(request)
    )
    provider.reply_tokens = 700
    asyncio.run(harness.arun(harness.agent([delegate], {"budget": "1m"}), "task"))
    assert_paced(provider.of("part"), 40_000)


def test_a_result_that_its_tool_has_cut_is_not_cut_twice(harness, provider):
    provider.script = once(*THREE_FLOODS)
    harness.run(harness.agent([tidegate.bounded(flood)], {"max_turn_tokens": 360}), "task")
    for result in provider.requests[-1].results:
        assert result.count(CUT) == 1 and tidegate.count(result) <= 120
        assert tidegate.recall_raw(re.search(r"recall (\w+)", result)[1]) == LOG.encode()


@pytest.mark.parametrize(
    ("limits", "error"),
    [
        ({"timeout": 5}, tidegate.SettingsError),
        ({"max_tokens": 5}, tidegate.SettingsError),
        ({"max_steps": -1}, tidegate.SettingsError),
        ({"budget": 1000}, tidegate.BudgetError),
        ({"budget": "$2"}, tidegate.BudgetError),
    ],
)
def test_a_senseless_limit_is_refused_where_it_is_written(harness, limits, error):
    with pytest.raises(error):
        harness.agent([flood], limits)


def test_a_budget_that_the_opening_would_eat_is_refused_before_any_request(harness, provider):
    with pytest.raises(tidegate.BudgetError, match="too small"):
        harness.run(harness.agent([flood], {"budget": "40k"}), LOG)
    assert not provider.requests

import base64
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tidegate


def test_a_greedy_agent_is_warned_and_reports_within_its_budget(log):
    ledger, story = tidegate.Ledger("the task", budget="150k"), []
    for turn in ledger:
        ledger.settle(turn, "reply", input_tokens=turn.input_tokens, output_tokens=min(1000, turn.max_reply))
        if turn.report_prompt:
            story.append("report")
        else:
            story.append("warning" if "[tidegate budget:" in ledger.admit([log])[0].text else "work")
    assert story[0] == "work" and story[-1] == "report" and len(story) - story.index("warning") > 4
    assert ledger.warned and ledger.spent <= 150_000 and ledger.left == 150_000 - ledger.spent


def test_one_turns_results_share_its_cap(log):
    ledger = tidegate.Ledger("the task", max_turn_tokens=2000)
    small, *large = results = ledger.admit(["ok", log.encode(), tidegate.capture(log)])
    assert small.text == "ok" and all(result.id for result in large)
    assert sum(result.tokens for result in results) <= 2000 and ledger.left is None


def test_what_each_ending_of_a_turn_costs():
    ledger = tidegate.Ledger("the task \ud800", cached_weight=0.1)
    ledger.release(ledger.reserve())
    assert ledger.spent == 0
    turn = ledger.reserve()
    assert ledger.forfeit(turn) == turn.input_tokens
    assert ledger.settle(ledger.reserve(), "one two three") == turn.input_tokens + 3
    assert ledger.settle(ledger.reserve(), "", input_tokens=1000, cached_tokens=500, output_tokens=7) == 557
    ledger.settle(ledger.reserve_report(), "done")
    assert ledger.reserve() is None


def test_the_window_is_watched():
    ledger = tidegate.Ledger("the task", context_window=50_000)
    ledger.add("word " * 48_000)
    assert ledger.crowded
    ledger.remove(48_000)
    assert not ledger.crowded and ledger.context < 100


def test_a_childs_spend_becomes_its_parents():
    parent = tidegate.Ledger("the task", budget=300_000)
    fixed, shared = parent.spawn("one", budget=50_000, among=2), parent.spawn("two")
    assert fixed.left == 50_000 and parent.left == 250_000 - shared.left
    fixed.settle(fixed.reserve(), "", input_tokens=100, output_tokens=20)
    open_turn = shared.reserve()
    with pytest.raises(ValueError, match="no child"):
        shared.join(fixed)
    parent.join(fixed)
    parent.join(shared)
    assert parent.spent == 300_000 - parent.left == 120 + open_turn.input_tokens
    with pytest.raises(ValueError, match="joined"):
        parent.join(fixed)
    with pytest.raises(tidegate.BudgetError, match="can be spared"):
        parent.spawn("three", budget=300_000)


def test_misuse_is_refused_and_loses_nothing():
    with pytest.raises(tidegate.BudgetError, match="too small"):
        tidegate.Ledger("the task", budget=1000)
    ledger, pending = tidegate.Ledger("the task"), tidegate.capture("kept")
    turn = ledger.reserve()
    with pytest.raises(ValueError, match="still open"):
        ledger.reserve()
    with pytest.raises(ValueError, match="another ledger"):
        tidegate.Ledger("other").settle(turn, "")
    with pytest.raises(ValueError, match="both"):
        ledger.settle(turn, "", input_tokens=5)
    ledger.settle(turn, "")
    with pytest.raises(ValueError, match="already ended"):
        ledger.settle(turn, "")
    with pytest.raises(ValueError, match="already admitted"):
        ledger.admit([pending, pending])
    with pytest.raises(TypeError, match="capture"):
        ledger.admit([pending, tidegate.cap("settled")])
    with pytest.raises(TypeError, match="list"):
        ledger.admit("one result")
    assert ledger.admit([pending])[0].text == "kept"


@pytest.mark.parametrize("price", ["3,0.30,15", (3, 0.3, 15)])
def test_a_budget_in_dollars_is_kept_and_lent_in_dollars(log, price):
    ledger, seen = tidegate.Ledger("the task", budget="$2", price=price), ""
    child = ledger.spawn("a part", budget="$0.50")
    child.settle(child.reserve(), "", input_tokens=10_000, cached_tokens=5000, output_tokens=100)
    ledger.join(child)
    assert (ledger.cost, ledger.left_usd, ledger.left) == (0.018, 1.982, None)
    for turn in ledger:
        ledger.settle(turn, "reply", input_tokens=turn.input_tokens, output_tokens=min(1000, turn.max_reply))
        seen += "" if turn.report_prompt else ledger.admit([log])[0].text
    assert "of $2.00 left" in seen and 1.5 < ledger.cost <= 2
    with pytest.raises(tidegate.BudgetError, match="price"):
        tidegate.Ledger("the task", budget="$2")


def test_a_first_turn_with_a_low_bound_has_a_notice():
    turn = tidegate.Ledger("the task", budget="40k").reserve()
    assert f"{turn.max_reply:,} tokens" in turn.notice
    assert tidegate.Ledger("the task").reserve().notice is None


def test_plain_data_is_admitted_as_json_and_a_path_as_its_name(log):
    Path("secret").write_text("not for the model")
    results = [["a", "b"], {"n": 1}, None, Path("secret"), iter(["a", "b"]), {"job": 7, "log": log}]
    *small, large = [result.text for result in tidegate.Ledger("the task").admit(results)]
    assert small == ['["a", "b"]', '{"n": 1}', "null", "secret", "ab"]
    assert "error: it broke" in json.loads(large.split("\n", 1)[1])["log"]
    with pytest.raises(TypeError, match="plain data"):
        tidegate.Ledger("the task").admit([[{"type": "image", "base64": "AAAA"}]])


@pytest.mark.parametrize("way", ["bounded", "cap", "run", "recall", "answer"])
def test_a_result_is_never_cut_twice(log, way):
    ledger = tidegate.Ledger("the task", max_turn_tokens=150)
    Path("log").write_text(log)
    text = {
        "bounded": tidegate.bounded(lambda: log),
        "cap": lambda: tidegate.cap(log).text,
        "run": lambda: tidegate.run("cat log").text,
        "recall": lambda: tidegate.recall(tidegate.save(log), lines="100:").text,
        "answer": lambda: tidegate.Toolbox(".").call("read", {"path": "log", "lines": "100:"}).text,
    }[way]()
    (result,) = ledger.admit([text])
    assert result.tokens <= 150 < tidegate.count(text) and result.text.count("[tidegate truncated") == 1
    assert result.id is None or tidegate.recall_raw(result.id) == log.encode()


def by_words(text):
    return len(text.split())


@pytest.mark.parametrize("form", ["pickle", "json"])
def test_a_ledger_that_is_restored_at_every_step_runs_as_one_that_is_not(log, form):
    def copied(ledger):
        if form == "json":
            return tidegate.Ledger.from_json(ledger.to_json())
        return pickle.loads(pickle.dumps(ledger))

    def story(copy):
        ledger, seen = tidegate.Ledger("the task", budget="$1", price=(3, 0.3, 15), max_output_tokens=300), []
        while turn := ledger.reserve():
            ledger = copy(ledger)
            ledger.settle(turn, "", input_tokens=ledger.turn.input_tokens, output_tokens=1000)
            ledger = copy(ledger)
            (result,) = ledger.admit([log[:20_000]])
            seen.append((turn.max_reply, turn.report_prompt, result.tokens, result.notes, ledger.cost))
        return seen

    assert story(copied) == story(lambda ledger: ledger)


def test_a_gate_and_a_child_go_to_another_process_with_their_limits(log, monkeypatch):
    monkeypatch.setenv("TIDEGATE_MAX_OUTPUT_TOKENS", "200")
    gate = tidegate.Gate(store="elsewhere", recall_tool="fetch")
    monkeypatch.delenv("TIDEGATE_MAX_OUTPUT_TOKENS")
    parent = tidegate.Ledger("the task", budget="300k", gate=gate)
    child = parent.spawn("a part")
    script = """
import pickle, sys
gate, child, turn, log = pickle.load(sys.stdin.buffer)
child.settle(turn, "", input_tokens=100, output_tokens=20)
pickle.dump((gate.cap(log).text, gate.cap(log).id, child), sys.stdout.buffer)
"""
    sent = pickle.dumps((gate, child, child.reserve(), log))
    ran = subprocess.run(
        [sys.executable, "-c", script], input=sent, stdout=subprocess.PIPE, check=True, cwd="/"
    )
    text, id, child = pickle.loads(ran.stdout)
    assert gate.count(text) <= 200 and "tool fetch" in text and gate.recall_raw(id) == log.encode()
    parent.join(child)
    assert (parent.spent, parent.left) == (120, 299_880)


def test_a_tokenizer_of_ones_own_is_pickled_and_is_given_again_for_json():
    gate = tidegate.Gate(tokenizer=by_words)
    ledger = tidegate.Ledger("", gate=gate)
    for copy in [pickle.loads(pickle.dumps(ledger)), tidegate.Ledger.from_json(ledger.to_json(), gate=gate)]:
        copy.add("qzx" * 500)
        assert copy.context - ledger.context < 20


@pytest.mark.parametrize(
    ("saved", "cause"),
    [("", "no saved"), ("[]", "no saved"), ("{}", "no saved"), ('{"version": 9}', "newer")],
)
def test_what_is_no_saved_ledger_is_refused(saved, cause):
    with pytest.raises(ValueError, match=cause):
        tidegate.Ledger.from_json(saved)


def test_a_loop_that_folds_gets_more_turns(log):
    def turns(folds):
        ledger, sizes = tidegate.Ledger("the task", budget="200k"), []
        if folds:
            ledger.will_fold("[folded]")
        while True:
            if (spared := ledger.fold_due()) is not None:
                old = len(sizes) - spared
                ledger.folded(spared, sum(sizes[:old]))
                sizes[:old] = [0] * old
            turn = ledger.reserve()
            ledger.settle(turn, "", input_tokens=turn.input_tokens, output_tokens=100)
            if turn.report_prompt:
                assert (
                    ledger.exhausted
                    and ledger.spent <= ledger.budget
                    and ledger.fold_due_for_report() is None
                )
                return len(sizes)
            sizes.append(ledger.admit([log[:10_000]])[0].tokens)

    assert turns(folds=True) > turns(folds=False) + 2


def test_limits_that_a_provider_names_and_a_history_that_others_change():
    ledger = tidegate.Ledger.resumed("the task", [("a reply", ["word " * 5000])], max_turn_tokens=1000)
    assert (
        5000 < ledger.context < 5100 and ledger.affordable_calls(3) == 3 < ledger.affordable_calls(100) < 30
    )
    assert ledger.lower_max_reply(4096) and not ledger.lower_max_reply(8000)
    assert ledger.narrow_window(50_000) and not ledger.narrow_window(60_000)
    ledger.recount(49_000)
    assert ledger.crowded
    ledger.recount(100)
    gif = b"GIF89a\xe8\x03\xee\x02\0\0\0"
    block = {
        "type": "image_url",
        "image_url": {"url": f"data:image/gif;base64,{base64.b64encode(gif).decode()}"},
    }
    assert [ledger.add_media(gif), ledger.add_media(block), ledger.context] == [1000, 1000, 2100]
    assert ledger.reserve().max_reply == 4096


def test_marked_reads_get_the_hint_for_paging(log):
    ledger = tidegate.Ledger("the task")
    for _ in range(3):
        page = tidegate.capture(log[:8000])
        page.mark(read="build.log")
        (result,) = ledger.admit([page])
    assert result.notes.startswith("[tidegate hint: 3 reads")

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

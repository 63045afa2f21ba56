"""Ledgers that draw on one budget: embedded, and on PostgreSQL when TEST_POSTGRES names a server."""

import multiprocessing
import os
import pickle

import pytest

import tidegate

ADDRESSES = ["embedded", *filter(None, [os.environ.get("TEST_POSTGRES")])]


@pytest.fixture(params=ADDRESSES, ids=lambda address: address[:8])
def shared(request):
    return {"run": os.urandom(8).hex(), "accounts": request.param}


def work(shared, together, outcomes):
    billed, after_warning, reported = 0, 0, False
    with tidegate.Ledger("the task", budget="400k", **shared) as ledger:
        together.wait(120)
        for turn in ledger:
            reported = turn.report_prompt is not None
            after_warning += ledger.warned and not reported
            billed += ledger.settle(turn, "", input_tokens=turn.input_tokens, output_tokens=200)
            if not reported:
                ledger.admit(["".join(f"row {n}\n" for n in range(900))])
    outcomes.put((billed, after_warning >= 3 and reported))


def test_processes_keep_to_one_budget_and_each_is_warned_and_reports(shared):
    context = multiprocessing.get_context("spawn")
    together, outcomes = context.Barrier(4), context.Queue()
    workers = [context.Process(target=work, args=(shared, together, outcomes)) for _ in range(4)]
    for worker in workers:
        worker.start()
    billed, ended_well = zip(*(outcomes.get(timeout=120) for _ in workers), strict=True)
    for worker in workers:
        worker.join()
    assert all(ended_well) and 300_000 < sum(billed) <= 400_000


def test_what_is_held_returns_but_for_what_may_have_been_spent(shared):
    def left():
        with tidegate.Ledger("look", **shared) as ledger:
            return ledger.left

    ledger = tidegate.Ledger("the task", budget="200k", **shared)
    assert (ledger.run, ledger.outage) == (shared["run"], None)
    assert left() < 100_000 + 15_000
    child = ledger.spawn("a part", budget="30k")
    child.settle(child.reserve(), "", input_tokens=900, output_tokens=100)
    ledger.join(child)
    ledger.spawn("a part that is never joined", budget="30k")
    turn = ledger.reserve()
    del ledger
    assert left() == 200_000 - 1000 - 30_000 - turn.input_tokens - turn.max_reply


def test_what_cannot_be_done_says_why(shared):
    with pytest.raises(tidegate.BudgetError, match="needs a budget"):
        tidegate.Ledger("the task", **shared)
    with tidegate.Ledger("the task", budget="100k", **shared) as ledger:
        with pytest.raises(tidegate.BudgetError, match="has a budget of 100,000"):
            tidegate.Ledger("the task", budget="200k", **shared)
        with pytest.raises(ValueError, match="cannot be saved"):
            pickle.dumps(ledger)
    assert ledger.reserve() is None


def test_no_password_is_shown_or_saved(monkeypatch):
    url = "postgres://me:made-up-password@127.0.0.1:9/db?sslmode=wrong"
    with pytest.raises(tidegate.SettingsError, match="without a run"):
        tidegate.Ledger("the task", accounts=url)
    monkeypatch.setenv("TIDEGATE_ACCOUNTS", url)
    with pytest.raises(tidegate.AccountsError, match="sslmode must") as error:
        tidegate.Ledger("the task", run="nightly", budget="1M", gate=tidegate.Gate())
    ledger = tidegate.Ledger("the task", gate=tidegate.Gate())
    assert (
        "made-up" not in f"{error.value} {ledger.to_json()} {pickle.dumps(ledger)} {tidegate.Gate().limits}"
    )


def test_one_process_can_have_more_ledgers_than_a_server_has_connections(shared):
    ledgers = [tidegate.Ledger("the task", budget="50M", **shared) for _ in range(110)]
    assert all(ledger.reserve() and ledger.outage is None for ledger in ledgers)

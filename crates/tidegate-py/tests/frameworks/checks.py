"""Scripts and assertions that the tests of the adapters share."""

import itertools

CUT = "[tidegate truncated: true"
THREE_FLOODS = [("flood", {})] * 3


def once(*calls):
    return lambda request: "done" if request.results else list(calls)


def assert_paced(requests, budget):
    """It was warned, had three more turns, reported and kept its budget. Nothing that was sent changed."""
    *work, report = requests
    assert sum(request.is_warned for request in work) >= 3 and not work[0].is_warned
    assert report.is_report and report.body["tool_choice"] == "none" and not any(r.is_report for r in work)
    assert budget * 0.7 < sum(request.billed for request in requests) <= budget
    assert_only_grew(requests)


def assert_only_grew(requests):
    for earlier, later in itertools.pairwise(requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages

import inspect
import io
import json
import signal
import sys
import threading
from datetime import timedelta
from pathlib import Path

import pytest

import tidegate


@pytest.mark.parametrize("text", ["", "plain\r\n", "naïve 日本語 🌊\n" * 400])
def test_what_fits_is_unchanged_and_not_saved(text):
    for result in map(tidegate.cap, [text, text.encode()]):
        assert (result.text, str(result), result.truncated, result.id) == (text, text, False, None)
    assert not Path("store").exists()


@pytest.mark.parametrize(
    "kind", ["str", "bytes", "bytearray", "memoryview", "path", "binary", "text", "lines"]
)
@pytest.mark.parametrize("word", ["ok", "ök 🌊"])
def test_every_kind_of_input_is_cut_alike_and_saved_whole(log, kind, word):
    text = log.replace(" ok", f" {word}")
    raw = text.encode()
    Path("log").write_bytes(raw)
    kinds = {
        "str": text,
        "bytes": raw,
        "bytearray": bytearray(raw),
        "memoryview": memoryview(raw),
        "path": Path("log"),
        "binary": io.BytesIO(raw),
        "text": io.StringIO(text),
        "lines": iter(text.splitlines(keepends=True)),
    }
    result = tidegate.cap(kinds[kind])
    assert result.truncated and result.tokens <= 10_000
    assert result.text.startswith("[tidegate truncated: true") and "error: it broke\n" in result.text
    (cut,) = result.cuts
    assert (cut.id, cut.total_bytes, cut.total_lines, cut.saved) == (result.id, len(raw), 50_000, "whole")
    assert tidegate.recall_raw(result.id) == raw


@pytest.mark.parametrize("repeats", [1, 100_000])
def test_lone_surrogates_are_replaced_and_recoverable(repeats):
    text = "a name with \udcff and half an emoji \ud83c in it\n" * repeats
    result = tidegate.cap(text)
    assert result.truncated and "a name with \ufffd" in result.text
    assert tidegate.recall_raw(result.id).decode("utf-8", "surrogatepass") == text


@pytest.mark.parametrize("wrong", [None, 7, {"a": "b"}, [1], [["a"]]])
def test_what_is_not_text_is_refused(wrong):
    with pytest.raises(TypeError, match=r"not (NoneType|int|dict|list)"):
        tidegate.cap(wrong)


def test_recall_takes_each_selector(log):
    id = tidegate.cap(log).id
    assert tidegate.recall(id, lines="7:8").text == "step 7 ok\nstep 8 ok\n"
    assert tidegate.recall(id, tail=1).text == "step 50000 ok\n"
    assert tidegate.recall(id, bytes="0:4").text == "step"
    assert "step 29999 ok" in tidegate.recall(id, grep="broke", context=1).text
    assert tidegate.recall(id, max_output_tokens=100).tokens <= 100
    assert tidegate.recall_raw(id, lines="2:2") == b"step 2 ok\n"
    rows = tidegate.cap(json.dumps({"rows": [{"n": n} for n in range(20_000)]}))
    assert json.loads(tidegate.recall(rows.id, pointer="/rows/777").text) == {"n": 777}
    assert tidegate.recall(rows.id, pointer="/rows", tail=1).text == '/rows/19999\t{"n":19999}\n'
    assert tidegate.recall(id, head=1, line_numbers=True).text == "1:step 1 ok\n"
    assert tidegate.recall(id, grep="step 7 ", before=1, after=0).text == "6-step 6 ok\n7:step 7 ok\n"
    assert tidegate.recall_raw(id, head=1) == b"step 1 ok\n"


def test_recall_errors_have_types(log):
    for id in ["a" * 13, "../etc/passwd"]:
        with pytest.raises(tidegate.UnknownIdError):
            tidegate.recall(id)
    with pytest.raises(tidegate.RecallError, match="past the end"):
        tidegate.recall(tidegate.cap(log).id, lines="60000:")
    partial = tidegate.cap(log, max_saved_bytes="64KiB")
    with pytest.raises(tidegate.RecallError, match="partly saved"):
        tidegate.recall_raw(partial.id)


def test_arguments_win_over_variables_and_those_over_the_file(monkeypatch, log):
    Path("t.toml").write_text(
        'timeout = "1s"\ndrain = "1s"\nkill_grace = "9s"\n[tools.cap]\nmax_output_tokens = 200'
    )
    monkeypatch.setenv("TIDEGATE_CONFIG", "t.toml")
    monkeypatch.setenv("TIDEGATE_TIMEOUT", "2s")
    monkeypatch.setenv("TIDEGATE_DRAIN", "2s")
    gate = tidegate.Gate(timeout=timedelta(seconds=3), drain=None)
    assert [gate.limits[name] for name in ("timeout", "drain", "kill_grace")] == ["3 s", "2 s", "9 s"]
    assert gate.cap(log).tokens <= 200 < gate.cap(log, max_output_tokens="1k").tokens


@pytest.mark.parametrize(
    "limits", [{"max_tokens": 5}, {"max_output_tokens": 99}, {"timeout": -1}, {"budget": True}]
)
def test_a_senseless_limit_is_named(limits):
    with pytest.raises(tidegate.SettingsError, match=next(iter(limits))):
        tidegate.cap("text", **limits)


def test_a_gate_has_its_own_store_and_way_of_recall(log):
    gate = tidegate.Gate(store="other", recall_tool="log_recall")
    result = gate.cap(log)
    assert f"tool log_recall {result.id}" in result.text
    assert gate.recall(result.id, tail=1).text == "step 50000 ok\n"
    with pytest.raises(tidegate.UnknownIdError):
        tidegate.recall(result.id)


def test_a_function_can_count_tokens(log):
    result = tidegate.cap(log, tokenizer=len, max_output_tokens=1000)
    assert 500 < len(result.text) == result.tokens <= 1000


def test_a_failing_counter_is_reported_and_the_cap_holds(log, monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    result = tidegate.cap(log, tokenizer=lambda _: 1 / 0, max_output_tokens=1000)
    assert len(result.text) <= 1000 and reported[0].exc_type is ZeroDivisionError


def test_a_recorder_is_a_file_and_a_pending_renders_at_any_size(log):
    recorder = tidegate.Gate().record()
    print(log, end="", file=recorder)
    pending = recorder.finish(exit_code=1)
    pending.note("[exit code 1]")
    small, full = pending.render(100), pending.render()
    assert small.tokens <= 100 < full.tokens and small.id == full.id
    assert small.text.endswith("[exit code 1]\n")
    with pytest.raises(ValueError, match="finished"):
        recorder.write("more")
    with pytest.raises(tidegate.SettingsError, match="at least 100"):
        pending.render(0)


def test_other_threads_run_during_a_large_cap(log):
    large, go, ran = log * 50, threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    gate, interval = tidegate.Gate(), sys.getswitchinterval()
    other.start()
    # From here on the GIL changes hands only where it is released.
    sys.setswitchinterval(1000)
    try:
        go.set()
        gate.cap(large)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_signal_stops_a_large_write_midway(log):
    large, recorder = log * 300, tidegate.Gate(max_saved_bytes=0).record()
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
            recorder.write(large)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert recorder.finish().render().cuts[0].total_bytes < len(large)


def test_functions_show_their_signatures():
    assert list(inspect.signature(tidegate.cap).parameters) == ["output", "exit_code", "limits"]
    assert tidegate.run.__doc__ == tidegate.Gate.run.__doc__
    assert inspect.iscoroutinefunction(tidegate.arun)


def test_a_limit_without_effect_and_a_url_for_a_store_are_refused():
    with pytest.raises(tidegate.SettingsError, match="timeout has no effect on `cap`"):
        tidegate.cap("text", timeout=5)
    with pytest.raises(tidegate.SettingsError, match="budget has no effect on `Toolbox`"):
        tidegate.Toolbox(".", budget="100k")
    with pytest.raises(tidegate.SettingsError, match="max_children has no effect on `Gate`"):
        tidegate.Gate(max_children=3)
    with pytest.raises(tidegate.SettingsError, match="must be local or s3://bucket/prefix"):
        tidegate.Gate(store="gs://bucket/prefix")


def test_an_output_that_a_shared_store_does_not_take_is_local(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-key")
    gate = tidegate.Gate(store="s3://bucket/prefix")
    result = gate.cap("".join(f"{number}\n" for number in range(50_000)))
    assert "| local: " in result.text
    assert gate.recall(result.id, lines="8:8").text == "7\n"
    with pytest.raises(tidegate.RecallError, match="unreachable"):
        gate.recall("kf3xm9qa2dz7w")

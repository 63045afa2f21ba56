import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tidegate


def test_streams_and_exit_code():
    ran = tidegate.run("echo out; echo err >&2; exit 3")
    assert (ran.stdout, ran.stderr, ran.text) == ("out\n", "err\n", "out\nerr\n")
    assert (ran.exit_code, ran.termination_reason, ran.truncated) == (3, "exited", False)
    assert tidegate.run("echo 1 >&2; echo 2", merge=True).stdout == "1\n2\n"


def test_a_list_is_not_shell_text():
    assert tidegate.run(["echo", "$HOME;", Path("a b")]).text == "$HOME; a b\n"


def test_folder_and_environment(monkeypatch):
    Path("inner").mkdir()
    monkeypatch.setenv("SECRET", "made-up")
    ran = tidegate.run('echo "${PWD##*/} $NEW ${SECRET-gone}"', cwd="inner", env={"NEW": "1", "SECRET": None})
    assert ran.text == "inner 1 gone\n"


def test_large_input_and_output_do_not_block_each_other(log):
    ran = tidegate.run(["cat"], input=log)
    assert ran.truncated and tidegate.recall_raw(ran.id) == log.encode()
    assert tidegate.run(["true"], input=log).exit_code == 0
    assert tidegate.run(["cat"]).text == ""


def test_a_pipeline_ends_quietly_although_python_ignores_sigpipe():
    assert tidegate.run("yes | head -1").text == "y\n"


@pytest.mark.parametrize(
    ("command", "limits", "ending"),
    [
        ("sleep 600", {"timeout": 0.1}, (124, "timeout")),
        ("yes", {"max_command_bytes": "1MB"}, (124, "output_limit")),
        ("kill -KILL $$", {}, (137, "signaled")),
    ],
)
def test_other_endings(command, limits, ending):
    ran = tidegate.run(command, **limits)
    assert (ran.exit_code, ran.termination_reason) == ending


def test_a_command_that_cannot_start_raises():
    with pytest.raises(FileNotFoundError, match="no-such-program: command not found") as raised:
        tidegate.run(["no-such-program"])
    assert isinstance(raised.value, tidegate.RunError)
    with pytest.raises(tidegate.RunError, match="no such directory"):
        asyncio.run(tidegate.arun("true", cwd="missing"))
    with pytest.raises(ValueError, match="empty"):
        tidegate.run([])


def test_more_commands_than_an_executor_has_threads_run_at_once():
    command = "touch up.$$; until set -- up.*; [ $# = 40 ]; do sleep 0.2; done"

    async def main():
        return await asyncio.gather(*(tidegate.arun(command, timeout=120) for _ in range(40)))

    assert {ran.exit_code for ran in asyncio.run(main())} == {0}


@pytest.mark.parametrize("way", ["run", "tool"])
def test_cancelling_the_task_ends_every_process_first(sleeper, way):
    tools = tidegate.Toolbox(allow="exec")

    async def main():
        call = (
            tidegate.arun(sleeper.command) if way == "run" else tools.acall("exec", {"cmd": sleeper.command})
        )
        task = asyncio.create_task(call)
        await asyncio.to_thread(sleeper.wait_until_up)
        task.cancel()
        await asyncio.sleep(0.05)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert sleeper.is_gone()

    asyncio.run(main())


@pytest.mark.parametrize(
    "call", ["tidegate.run(cmd)", "tools.call('exec', {'cmd': cmd})", "asyncio.run(tidegate.arun(cmd))"]
)
def test_ctrl_c_ends_every_process_and_raises(sleeper, call):
    program = f"""
import asyncio, signal, sys, tidegate
signal.signal(signal.SIGINT, signal.default_int_handler)
cmd, tools = sys.argv[1], tidegate.Toolbox(allow="exec")
try:
    {call}
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()
"""
    arguments = [sys.executable, "-c", program, sleeper.command]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        sleeper.wait_until_up()
        os.kill(python.pid, signal.SIGINT)
        assert python.stdout.readline() == b"interrupted\n"
        assert sleeper.is_gone()

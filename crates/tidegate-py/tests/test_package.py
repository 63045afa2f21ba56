"""The installed package, its examples and its manual."""

import doctest
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import tidegate

ROOT = Path(__file__).parents[3]
CAUSE = "The build failed with error: no field `colour` on type `Pen`"


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_command_is_native_and_shares_the_store(log):
    command = Path(sysconfig.get_path("scripts"), "tidegate")
    assert command.read_bytes()[:2] != b"#!"
    assert output(command, "--version") == f"tidegate {tidegate.__version__}\n"
    assert output(command, "recall", tidegate.cap(log).id, "--lines", "9:9") == "step 9 ok\n"


def test_the_package_alone_imports_no_framework():
    loaded = output(sys.executable, "-c", "import sys, tidegate; print(*sys.modules)").split()
    assert not {"agents", "langchain", "pydantic", "pydantic_ai"} & set(loaded)


def test_the_hand_written_loop_finishes_within_its_budget():
    report, spent = output(sys.executable, ROOT / "examples/agent_loop.py").splitlines()
    assert report == CAUSE and 100_000 < int(re.sub(r"\D", "", spent)) <= 200_000


@pytest.mark.parametrize("example", ["with_langchain.py", "with_pydantic_ai.py", "with_openai_agents.py"])
def test_a_framework_shows_the_error_and_recalls_the_rest(example):
    report = output(sys.executable, ROOT / "examples" / example)
    assert report.endswith(f"{CAUSE}. Halfway it was compiling unit 25000.\n")


def test_the_front_page_and_the_manual_run():
    manual = "\n".join(re.findall(r"```pycon\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL))
    for text in [tidegate.__doc__, manual]:
        results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "docs", None, 0))
        assert results.attempted and not results.failed

import inspect
import json
import re
from pathlib import Path

import jsonschema
import pytest

import tidegate


def test_only_allowed_tools_are_offered():
    def names(**arguments):
        return [tool.name for tool in tidegate.Toolbox(**arguments).definitions()]

    assert names() == ["read", "search", "list", "recall"]
    assert (
        names(allow="exec,write")[4:]
        == names(allow=["exec", "write"])[4:]
        == ["exec", "wait", "edit", "write"]
    )
    assert tidegate.Toolbox().call("exec", {"cmd": "touch made"}).is_error and not Path("made").exists()


def test_schemas_are_valid_and_shaped_for_each_api():
    tools = tidegate.Toolbox(allow="exec,write", max_output_tokens=777)
    for tool in tools.definitions():
        jsonschema.Draft202012Validator.check_schema(tool.schema)
        assert "777" in tool.schema["properties"]["max_output_tokens"]["description"]
    read = tools.definitions()[0]
    named = {"name": "read", "description": read.description}
    function = {**named, "parameters": read.schema}
    assert tools.schemas("openai-chat")[0] == {"type": "function", "function": function}
    assert tools.schemas("openai-responses")[0] == {"type": "function", **function, "strict": False}
    assert tools.schemas("anthropic")[0] == {**named, "input_schema": read.schema}
    assert tools.schemas("gemini")[0]["function_declarations"][0] == function


def test_arguments_are_a_mapping_or_json_text():
    tools = tidegate.Toolbox(allow="write")
    assert not tools.call("write", {"path": Path("a.txt"), "content": "één\n"}).is_error
    assert "één" in tools.call("read", '{"path": "a.txt"}').text
    assert "a.txt" in str(tools.call("list"))


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("read", '{"path": ', "not valid JSON"),
        ("read", {"path": "\ud800"}, "not valid JSON"),
        ("read", {}, "missing field"),
        ("read", {"path": "../outside"}, "outside"),
        ("nope\ud800", {}, "is no tool"),
    ],
)
def test_a_models_mistake_is_an_answer(name, arguments, cause):
    Path("root").mkdir()
    Path("outside").write_text("private")
    answer = tidegate.Toolbox("root").call(name, arguments)
    assert answer.is_error and cause in answer.text and "private" not in answer.text


def test_an_authors_mistake_is_an_exception():
    with pytest.raises(tidegate.SettingsError, match="missing"):
        tidegate.Toolbox("missing")
    with pytest.raises(tidegate.SettingsError, match="everything"):
        tidegate.Toolbox(allow="everything")
    with pytest.raises(tidegate.SettingsError, match="openai-chat"):
        tidegate.Toolbox().schemas("openai")


def test_jobs_end_with_the_block_and_see_no_hidden_variable(sleeper, monkeypatch):
    monkeypatch.setenv("KEY", "made-up")
    with tidegate.Toolbox(allow="exec", hide_env="KEY") as tools:
        assert "made-up" not in tools.call("exec", {"cmd": "echo $KEY"}).text
        tools.call("exec", {"cmd": sleeper.command, "yield_time_ms": 1})
        sleeper.wait_until_up()
        assert not sleeper.is_gone()
    assert sleeper.is_gone()


def test_the_recall_function_is_the_recall_tool(log):
    recall, definition = tidegate.recall_tool(), tidegate.Toolbox().definitions()[3]
    assert recall.__name__ == "recall" and recall.__doc__.startswith(definition.description)
    assert set(inspect.signature(recall).parameters) == set(definition.schema["properties"])
    id = re.search(r"tool recall (\w+)", tidegate.bounded(lambda: log)())[1]
    assert recall(id, lines="2:2", grep="") == "step 2 ok\n"
    assert recall(id, head=1, line_numbers=True) == "1:step 1 ok\n"
    assert recall(id, grep="step 7 ", before=1, after=1) == "6-step 6 ok\n7:step 7 ok\n8-step 8 ok\n"
    assert recall("wrong").startswith("error:")
    assert tidegate.recall_tool(tidegate.Gate(recall_tool="log_recall")).__name__ == "log_recall"


def test_a_ledger_notices_paging(log):
    Path("log").write_text(log)
    tools, ledger = tidegate.Toolbox(), tidegate.Ledger("the task")
    pages = [json.dumps({"path": "log", "lines": f"{n}001:"}) for n in (1, 2, 3)]
    hinted = ["[tidegate hint:" in ledger.admit([tools.call("read", page)])[0].text for page in pages]
    assert hinted == [False, False, True]

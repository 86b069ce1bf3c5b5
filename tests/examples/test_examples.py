"""The examples, with the real libraries, through the proxy to the scripted model. Run by scripts/test-examples."""

import json
import re
import subprocess
import sys
from pathlib import Path

import openai
import pytest
from langchain_core.tools import tool
from llama_index.core.tools import FunctionTool
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from mayirun import CodeInterpreter, code_interpreter
from tests.proxy.client import ADD, QUESTION, Proxy, hermes
from tests.support.model import CRASH, Think
from tests.support.server import TOKEN, environment

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def proxy(tmp_path, model):
    started = Proxy(tmp_path, model.url, token=TOKEN)
    yield started
    started.stop()


@pytest.fixture
def sdk(proxy):
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key=TOKEN, max_retries=0) as client:
        yield client


def run(name, proxy):
    command = [sys.executable, EXAMPLES / f"with_{name}.py", "tiny:latest", f"{proxy.url}/v1"]
    variables = environment(token=TOKEN) | {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    ended = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=180)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.splitlines()


def results(request):
    """An answer made of the results that the model was sent."""
    found = re.findall(
        r"<tool_response.*?>\n(.*?)\n</tool_response>", request["messages"][-1]["content"], re.S
    )
    return "Got " + " and ".join(" ".join(one.split()) for one in found)


def test_openai(proxy, model):
    model.say(*[json.dumps([{"name": "tide", "arguments": {"harbour": "Oban"}}]), results] * 2)
    assert run("openai", proxy) == ["tide('Oban')", "Got The tide in Oban is high."] * 2


def test_langchain(proxy, model):
    model.say('[add(a=500, b="1234"), factorial(n=35)]', results)
    answer = "Got 1734 and 10333147966386144929666651337523200000000"
    assert run("langchain", proxy) == ["add(500, 1234)", "factorial(35)", answer]


def test_autogen(proxy, model):
    model.say('[TOOL_CALLS]multiply[ARGS]{"a": 500, "b": 1234}', results)
    assert run("autogen", proxy) == ["multiply(500, 1234)", "Got 617000"]


def test_llamaindex(proxy, model):
    model.say(hermes("code_interpreter", code="print(2**40)"), results)
    assert run("llamaindex", proxy)[-1] == "Got StdOut: 1099511627776 StdErr:"


def test_the_function_and_the_class_are_tools_as_they_are():
    with CodeInterpreter() as interpreter:
        for function in (code_interpreter, interpreter.run):
            for_langchain, for_llamaindex = tool(function), FunctionTool.from_defaults(function)
            assert (
                list(for_langchain.args)
                == list(for_llamaindex.metadata.get_parameters_dict()["properties"])
                == ["code"]
            )
            assert "Python" in for_langchain.description and "Python" in for_llamaindex.metadata.description
            assert for_langchain.invoke({"code": "print(42)"}) == "StdOut:\n42\n\nStdErr:\n"
            assert for_llamaindex.call(code="print(42)").content == "StdOut:\n42\n\nStdErr:\n"


def test_replies_fit_the_sdks_own_types(sdk, model):
    model.forever = [Think("Hm."), "On it.", hermes("add", a=1, b=2)]
    raw = sdk.chat.completions.with_raw_response.create(model="tiny:latest", messages=QUESTION, tools=[ADD])
    assert ChatCompletion.model_validate_json(raw.text).choices[0].finish_reason == "tool_calls"
    request = {"model": "tiny:latest", "input": "Add.", "tools": [{"type": "function", **ADD["function"]}]}
    assert Response.model_validate_json(sdk.responses.with_raw_response.create(**request).text).output_text
    for event in sdk.responses.create(**request, stream=True):
        type(event).model_validate(event.to_dict())
    assert event.type == "response.completed"


def test_the_sdk_raises_on_a_broken_stream(sdk, model):
    model.forever = ["Once", CRASH]
    with pytest.raises(openai.APIError, match="broke off"):
        list(sdk.chat.completions.create(model="tiny:latest", messages=QUESTION, stream=True))
    with pytest.raises(openai.APIError, match="broke off"):
        list(sdk.responses.create(model="tiny:latest", input="Go on.", stream=True))

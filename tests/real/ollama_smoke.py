"""mayirun in front of real Ollama. Run by scripts/test-ollama.

The 135M model cannot follow instructions, so its chat templates hold worked examples that it continues.
"""

import subprocess

import psutil
import pytest

from tests.real.ollama import private_ollama
from tests.real.smol import smol_file
from tests.support.people import Owner
from tests.support.server import COMMAND, environment, free_port

FENCE = "```python\nprint({0}+{0})\n```"
NATIVE = (
    '<tool_call>\n{{"name": "code_interpreter", "arguments": {{"code": "print({0}+{0})"}}}}\n</tool_call>'
)
# Ollama reports and parses native calls when a template mentions these.
TOOL_PARTS = (
    "{{ if .Tools }}{{ end }}{{ range .ToolCalls }}<tool_call>\n"
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}\n</tool_call>{{ end }}'
)


def modelfile(call, tools):
    def turn(role, text):
        return f"<|im_start|>{role}\n{text}<|im_end|>\n"

    examples = "".join(turn("user", f"Compute {n}+{n}") + turn("assistant", call.format(n)) for n in (1, 2))
    # Only the question is kept of a user's message, so that it looks like the examples whatever mayirun adds.
    content = '{{ if eq .Role "user" }}{{ printf "%.11s" .Content }}{{ else }}{{ .Content }}{{ end }}'
    body = content + (TOOL_PARTS.replace(".Tools", "$.Tools") if tools else "")
    messages = (
        '{{ range .Messages }}{{ if ne .Role "system" }}' + turn("{{ .Role }}", body) + "{{ end }}{{ end }}"
    )
    return (
        f'FROM {smol_file()}\nTEMPLATE """{examples}{messages}<|im_start|>assistant\n"""\n'
        # top_k, because Ollama's /v1 overrides a model's temperature.
        "PARAMETER stop <|im_end|>\nPARAMETER top_k 1\nPARAMETER num_predict 48\nPARAMETER num_thread 1\n"
    )


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    modelfiles = {"fence": modelfile(FENCE, tools=False), "native": modelfile(NATIVE, tools=True)}
    with private_ollama(tmp_path_factory.mktemp("ollama"), modelfiles) as url:
        yield url


@pytest.mark.parametrize(("style", "api"), [("fence", ""), ("native", ""), ("native", "/v1")])
def test_a_real_model_asks_for_a_run_and_gets_its_output(ollama, tmp_path, style, api):
    env = environment(data_dir=tmp_path, upstream=ollama + api, model=f"{style}:latest", max_steps=1)

    def mayirun(*arguments):
        return subprocess.run([*COMMAND, *arguments], env=env, text=True, capture_output=True, timeout=180)

    assert f"{style} calls" in mayirun("doctor").stdout
    done = mayirun("ask", "Compute 3+3", "--yes")
    assert "print(3+3)" in done.stderr
    assert "\n6\n" in done.stderr
    # Given the result, it either answers or tries another call; the server accepted the prompt both ways.
    assert done.stdout or "max_steps" in done.stderr


def test_a_missing_model_is_named(ollama, tmp_path):
    env = environment(data_dir=tmp_path, upstream=ollama, model="absent")
    assert (
        "ollama pull absent"
        in subprocess.run([*COMMAND, "ask", "Hi"], env=env, text=True, capture_output=True).stderr
    )


def test_a_chat_goes_on_after_ollama_was_down_and_hung(start, tmp_path):
    port = free_port()
    owner = Owner(start(f"http://127.0.0.1:{port}", model="fence:latest", model_timeout=3, warm_up=False))
    assert "<code>ollama serve</code>" in owner.ask("Compute 3+3")

    others = set(psutil.Process().children())
    with private_ollama(tmp_path, {"fence": modelfile(FENCE, tools=False)}, port):
        assert "print" in owner.retry(owner.chat) and owner.card()
        (ollama,) = set(psutil.Process().children()) - others
        ollama.suspend()
        try:
            page = owner.ask("Compute 4+4", owner.new_chat())
        finally:
            ollama.resume()
        assert f"127.0.0.1:{port}" in page and ">Retry<" in page
        assert "print" in owner.retry(owner.chat) and owner.card()

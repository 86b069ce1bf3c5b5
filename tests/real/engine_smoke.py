"""The built-in engine from an empty cache, with the real Hugging Face. Run by scripts/test-engine."""

import subprocess

import httpx

from tests.real.smol import SMOL
from tests.support.server import COMMAND, environment


def test_a_real_model_is_downloaded_converted_and_can_copy_a_sentence(tmp_path):
    env = environment(data_dir=tmp_path / "data", cache_dir=tmp_path / "cache", engine_threads=1)
    command = [*COMMAND, "proxy", "--port", "0", "--model", SMOL, "--yes"]
    # Copying needs attention to positions, which a wrong order of rows would ruin.
    text = "The purple walrus sold seventeen umbrellas in Lisbon."
    messages = [
        {"role": "user", "content": "Repeat: A cat sat."},
        {"role": "assistant", "content": "A cat sat."},
        {"role": "user", "content": f"Repeat: {text}"},
    ]
    body = {"model": "any", "messages": messages, "temperature": 0, "max_tokens": 20}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            url = next(word for word in proxy.stdout.readline().split() if word.startswith("http"))
            reply = httpx.post(f"{url}/chat/completions", json=body, trust_env=False, timeout=60).json()
        finally:
            proxy.terminate()
    assert text in reply["choices"][0]["message"]["content"]
    assert [path.name for path in tmp_path.rglob("*.gguf")] == ["SmolLM2-135M-Instruct-Q8_0.gguf"]
    assert list(tmp_path.rglob("*.part")) == []

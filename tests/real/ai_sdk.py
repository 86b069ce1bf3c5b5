"""Vercel's AI SDK in front of the proxy. Run by scripts/test-ai-sdk."""

import os
import subprocess

import pytest

from tests.proxy.client import Proxy, hermes
from tests.support.model import Think


@pytest.mark.parametrize("way", ["whole", "streamed"])
def test_two_turns_of_a_tool_loop(tmp_path, model, way):
    model.say(
        [Think("Hm."), "Adding.", hermes("add", a=2, b=3)], "It is 5.", hermes("add", a=5, b=10), "It is 15."
    )
    proxy = Proxy(tmp_path, model.url)
    try:
        command = ["node", os.environ["PROGRAM"], f"{proxy.url}/v1", "tiny:latest", way]
        done = subprocess.run(command, text=True, capture_output=True, timeout=60)
    finally:
        proxy.stop()
    assert done.stdout.splitlines() == ["It is 5.", "It is 15."], done.stderr
    assert [model.prompt.count(words) for words in ("Adding.", "It is 5.")] == [1, 1] and "15" in model.told

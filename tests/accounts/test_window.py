"""Ollama loads a model afresh for each size of window, so only the owner chooses one."""

import pytest

from tests.support.people import Owner


@pytest.mark.parametrize("choice", [2048, 32768])
def test_a_guests_window_is_not_the_servers(start, model, choice):
    model.window, model.forever = 65536, "Done."
    owner = Owner(start())
    for member in (owner.guest("Ada"), owner):
        member.do(f"{member.chat}/options", window=choice)
        member.send()
        member.sees("Done.")
    assert [request["options"]["num_ctx"] for request in model.requests] == [8192, choice]

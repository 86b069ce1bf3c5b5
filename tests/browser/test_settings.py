"""Settings, a model's profile and the picker, as the owner uses them."""

from playwright.sync_api import expect

from tests.models.builtin.machine import SECOND, gguf, machine
from tests.support.model import Pause

__all__ = ["gguf", "machine"]


def test_a_server_is_added_and_its_model_tested_and_overruled(server, open_tab, other_model):
    other_model.forever = "It is 867."
    tab = open_tab(server, f"{server.url}/settings")
    tab.page.get_by_label("Address").fill(other_model.url)
    tab.button("Add server").dblclick()
    card = tab.page.get_by_role("region", name=other_model.url)
    card.get_by_role("button", name="Test").dblclick()
    expect(card).to_contain_text("It answers, and lists 1 model.")
    card.get_by_role("link", name="other").click()
    tab.button("Test this model").dblclick()
    tab.shows("In fence style it passed 2 of 4")
    tab.page.get_by_label("Window (tokens)").fill("2048")
    tab.button("Save").dblclick()
    expect(tab.page.get_by_role("row", name="Window")).to_contain_text("2,048")
    tab.page.goto(server.url)
    tab.page.get_by_label("Model", exact=True).select_option(label="other · 2k window")
    tab.send()
    tab.shows("It is 867.")


def test_the_picker_marks_a_cloud_model_and_switches_thinking(server, open_tab, model):
    shown = {
        "large": {"remote_host": "https://cloud.example", "capabilities": ["completion", "tools", "vision"]},
        "small": {"capabilities": ["completion", "thinking"]},
    }
    model.names, model.answers["/api/show"], model.forever = (
        list(shown),
        lambda body: shown[body["model"]],
        "Hi.",
    )
    tab = open_tab(server)
    picker, switch = (
        tab.page.get_by_label("Model", exact=True),
        tab.page.get_by_role("switch", name="Thinking"),
    )
    expect(picker).to_have_value("small")
    switch.dblclick(delay=100)
    expect(switch).not_to_be_checked()
    tab.send()
    tab.shows("Hi.")
    assert model.requests[-1]["think"] is False
    picker.select_option(label="☁ Remote · large · tools, vision, 8k window")
    expect(tab.page.locator("#remote-model")).to_contain_text("not on this machine or network")
    expect(switch).to_have_count(0)


def test_the_engines_models_are_downloaded_switched_and_deleted(machine, open_tab):
    name = SECOND.partition("/")[2]
    (folder := machine.cache / "someone/mine").mkdir(parents=True)
    (folder / "mine.gguf").write_bytes(machine.gguf)
    machine.hub.faults = [pause := Pause()]
    server = machine.serve()
    tab = open_tab(server, f"{server.url}/settings")
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.button(f"Download {name}").dblclick()
    expect(tab.page.get_by_role("progressbar", name="Downloading")).to_be_visible()
    pause.release.set()
    expect(tab.button(f"Delete {name}")).to_be_visible()
    for chosen in (name, "mine"):
        tab.page.goto(server.url)
        tab.page.get_by_label("Model", exact=True).select_option(chosen)
        tab.send()
        expect(tab.main.locator(".assistant")).to_contain_text("ok")
        assert (machine.cache / "last-used").read_text() == chosen
    tab.page.goto(f"{server.url}/settings")
    tab.button("Delete mine").click()
    expect(tab.button("Delete mine")).to_have_count(0)
    assert machine.cached() == [f"{name}-Q8_0.gguf"]


def test_an_ollama_pulls_and_deletes(machine, open_tab):
    ollama = machine.start_ollama()
    ollama.names, ollama.faults = ["old"], ["no such model", pause := Pause()]
    server = machine.serve()
    tab = open_tab(server, f"{server.url}/settings")
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.page.get_by_label("Model to download").fill("new")
    tab.button("Download").click()
    tab.shows("could not pull new (no such model)")
    tab.button("Download").dblclick()
    tab.shows("500 MB of 2.0 GB")
    pause.release.set()
    expect(tab.button("Delete new")).to_be_visible()
    tab.button("Delete old").click()
    expect(tab.button("Delete old")).to_have_count(0)
    assert ollama.names == ["new"]

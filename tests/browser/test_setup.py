"""The page on a machine with no model."""

from playwright.sync_api import expect

from tests.models.builtin.machine import USUAL, gguf, machine
from tests.support.model import Pause

__all__ = ["gguf", "machine"]


def test_one_click_gets_a_model_and_a_message_sent_meanwhile_is_answered(machine, open_tab):
    del machine.hub.repositories[USUAL]
    machine.hub.faults = [pause := Pause()]
    tab = open_tab(machine.serve())
    area = tab.page.locator("#model-problem")
    for words in ("SmolLM2-1.7B-Instruct", "MB from", "apache-2.0", "cannot be downloaded from here"):
        expect(area).to_contain_text(words)
    tab.send("Hello")
    tab.shows("Waiting for the model to be downloaded")
    assert machine.hub.ranges == []
    tab.button("Download").click()
    expect(tab.page.get_by_role("progressbar", name="Downloading")).to_be_visible()
    pause.release.set()
    expect(tab.main.locator(".assistant")).to_contain_text("ok")
    expect(area.locator("*")).to_have_count(0)
    expect(tab.page.get_by_label("Model", exact=True)).to_have_value("SmolLM2-1.7B-Instruct")


def test_a_download_can_fail_be_tried_again_and_be_cancelled(machine, open_tab):
    machine.hub.faults = ["damage", pause := Pause()]
    tab = open_tab(machine.serve())
    tab.button("Download").click()
    expect(tab.page.locator("#setup-problem")).to_contain_text("checksum is wrong")
    tab.button("Download").click()
    tab.button("Cancel download").click()
    expect(tab.button("Download")).to_be_visible()
    assert machine.cached() == []
    pause.release.set()


def test_an_empty_ollama_is_offered_a_pull(machine, open_tab):
    ollama = machine.start_ollama()
    ollama.faults = [pause := Pause()]
    ollama.say("Pulled and ready.")
    tab = open_tab(machine.serve())
    tab.button("Download").click()
    expect(tab.page.locator("#model-problem")).to_contain_text("500 MB of 2.0 GB")
    tab.send("Hello")
    pause.release.set()
    tab.shows("Pulled and ready.")


def test_an_old_chat_agrees_to_nothing_and_goes_on_with_whichever_model_there_is(machine, model, open_tab):
    model.say("From the first model.", "From the first again.")
    server = machine.serve()
    server.settings["upstream"] = model.url
    server.restart()
    tab = open_tab(server)
    tab.send()
    tab.shows("From the first model.")

    server.settings["upstream"] = ""
    server.restart()
    tab.page.reload()
    expect(tab.button("Download")).to_be_visible()
    tab.send()
    tab.shows("Waiting for the model to be downloaded")
    assert machine.hub.ranges == []
    tab.button("Download").click()
    expect(tab.main.locator(".assistant").nth(1)).to_contain_text("ok")

    server.settings["upstream"] = model.url
    server.restart()
    tab.page.reload()
    expect(tab.page.get_by_label("Model", exact=True)).to_have_value("tiny:latest")
    tab.send()
    tab.shows("From the first again.")

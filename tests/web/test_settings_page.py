"""The owner's Settings page, over HTTP."""

import subprocess
import zipfile

import pytest

from tests.support.model import fence
from tests.support.people import Owner
from tests.support.server import COMMAND, environment, free_port

KEY = "sk-very-secret-0123"


def test_a_server_and_its_key_last_and_the_key_is_on_show_nowhere(server, other_model, tmp_path):
    other_model.key, other_model.forever = KEY, "From the other."
    owner, address = Owner(server), f"{other_model.url}/v1"
    assert "wants a valid key" in owner.post("/settings/servers", address=address, key="wrong").text
    owner.do("/settings/servers", address=address, key=KEY)
    server.restart()
    owner.do(f"{owner.chat}/messages", text="Hello", model="other")
    owner.sees("From the other.")
    backup = [*COMMAND, "backup", str(tmp_path / "all.zip")]
    subprocess.run(backup, env=environment(data_dir=server.data), check=True, capture_output=True)
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert "settings.json" in str(archive.namelist())
        copies = [str(archive.read(name)) for name in archive.namelist()]
    pages = [owner.page(path) for path in ("/settings", "/models", f"{owner.chat}/export/json")]
    assert [text for text in [*pages, *copies, server.log.read_text()] if KEY in text] == []
    assert (server.data / "keys.json").stat().st_mode & 0o777 == 0o600

    owner.do("/settings/servers/remove", server=address.removeprefix("http://"))
    assert KEY not in (server.data / "keys.json").read_text() and "other" not in owner.page("/models")


def test_a_wrong_address_is_explained_and_not_kept(server, model):
    owner = Owner(server)
    for address, words in (
        (f"127.0.0.1:{free_port()}", "is not answering"),
        (f"{model.url}/nowhere", "did not answer like a model server"),
        (model.url.replace("//", "//me:secret@"), "any key in its own field"),
        (model.url, "in the list already"),
        ("ftp://127.0.0.1", "http"),
    ):
        refused = owner.post("/settings/servers", address=address)
        assert refused.is_client_error or refused.status_code == 502, address
        assert words in refused.text
    assert not (server.data / "settings.json").exists()


def test_instructions_and_limits_apply_at_once_and_last(server, model):
    owner = Owner(server)
    owner.do("/settings", instructions="Use metric units.", run_timeout="0.5")
    model.say(fence("while True: pass"), "Too slow.", "Hi.")
    owner.send()
    owner.approve()
    owner.sees("Too slow.")
    assert "timed out" in model.told
    server.restart()
    owner.ask("Hello", owner.new_chat())
    assert "Use metric units." in model.prompt and 'value="0.5"' in owner.page("/settings")


@pytest.mark.parametrize("bad", [{"max_steps": "0"}, {"memory_limit": "1e99"}, {"run_timeout": "nan"}])
def test_one_bad_value_saves_nothing(server, bad):
    owner = Owner(server)
    assert f"Correct {next(iter(bad))}" in owner.post("/settings", instructions="Be brief.", **bad).text
    assert "Be brief." not in owner.page("/settings")


def test_a_new_disk_limit_holds_without_a_restart(server):
    ada = (owner := Owner(server)).guest("Ada")
    owner.do("/settings", guest_disk="1")
    assert ada.http.post(f"{ada.chat}/files?name=a.bin", content=bytes(2**21)).status_code == 413

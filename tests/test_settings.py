from pathlib import Path

import pytest

from mayirun import settings
from mayirun.errors import Refusal


def load(tmp_path, config="", flags=None, encoding="utf-8", **environ):
    (tmp_path / "config.toml").write_bytes(config.encode(encoding))
    return settings.load({"data_dir": tmp_path, **(flags or {})}, environ)


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    assert load(tmp_path).port == 8642
    assert load(tmp_path, "port = 1").port == 1
    assert load(tmp_path, "port = 1", PORT="2").port == 2
    assert load(tmp_path, "port = 1", PORT="2", MAYIRUN_PORT="3").port == 3
    assert load(tmp_path, "port = 1", {"port": 4}, MAYIRUN_PORT="3").port == 4


def test_an_explicit_host_wins_over_lan(tmp_path):
    assert load(tmp_path).listen_host == "127.0.0.1"
    assert load(tmp_path, "lan = true").listen_host == "0.0.0.0"
    assert load(tmp_path, "lan = true", {"host": "127.0.0.2"}).listen_host == "127.0.0.2"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    loaded = load(tmp_path, 'model = "é"\r\nrun-timeout = "5"\r\n', encoding=encoding)
    assert (loaded.model, loaded.run_timeout) == ("é", 5)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("run_timout = 5", "did you mean run_timeout"),
        ("run_timeout = -1", "Correct run_timeout in"),
        ("run_timeout = nan", "Correct run_timeout in"),
        ('call_style = "json"', "native"),
        ("model = llama", "line 1"),
        ("[model]\nname = 1", "single value"),
        ('public_url = "example.org"', "whole address"),
        ('public_url = "http://[x"', "whole address"),
    ],
)
def test_a_mistake_is_named(tmp_path, config, words):
    with pytest.raises(Refusal, match=words):
        load(tmp_path, config)


def test_the_manual_has_every_setting():
    manual = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    assert [name for name in settings.DECLARED if f"| `{name}` |" not in manual] == []

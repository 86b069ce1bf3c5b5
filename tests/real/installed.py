"""An installed mayirun, away from the checkout. Run by scripts/test-install."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.model import fence
from tests.support.server import environment


def test_it_serves_its_pages_and_runs_both_languages(start, model, tmp_path, monkeypatch):
    command = Path(os.environ["INSTALLED_MAYIRUN"])
    (packages,) = command.parents[1].glob("lib/python*/site-packages")
    record = next(packages.glob("mayirun-*.dist-info")) / "RECORD"
    assert {re.split("[/-]", line)[0] for line in record.read_text().splitlines()} == {"mayirun", ".."}

    monkeypatch.chdir(tmp_path)
    with start(command=[command]).client() as owner:
        assets = re.findall(r'"(/(?:static|assets)/[^"]+)"', owner.get("/").text)
        assert len(assets) == 4
        assert {owner.get(asset).status_code for asset in [*assets, "/frames/plotly"]} == {200}

    model.say(fence("import pandas; print(6 * 7)"), fence("log(8 * 9)", "run-js"), "Both ran.")
    env = environment(data_dir=tmp_path / "data", upstream=model.url)
    answer = subprocess.check_output([command, "ask", "Go", "--yes"], env=env, text=True, timeout=120)
    assert answer == "Both ran.\n"
    assert re.findall(r"Output:\n(\d+)", model.prompt) == ["42", "72"]

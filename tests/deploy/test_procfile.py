"""The Procfile's line as it is written, with what a hosting platform sets and what its router sends."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from tests.support.people import Member
from tests.support.server import TOKEN, environment, free_port, wait_for

ROOT = Path(__file__).parents[2]
NAME = "chat.example.org"


def test_the_web_process(tmp_path, model):
    (command,) = (
        line[4:] for line in (ROOT / "Procfile").read_text().splitlines() if line.startswith("web:")
    )
    port, log = free_port(), tmp_path / "log"
    settings = environment(
        token=TOKEN,
        public_url=f"https://{NAME}",
        host="127.0.0.1",
        data_dir=tmp_path / "data",
        upstream=model.url,
    )
    settings |= {"PORT": str(port), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    headers = {"Host": NAME, "Origin": f"https://{NAME}"}
    with (
        log.open("w") as output,
        subprocess.Popen(
            shlex.split(command), cwd=ROOT, env=settings, stdout=output, stderr=output
        ) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=30
        ) as client,
    ):
        try:
            wait_for(lambda: "Others reach it" in log.read_text() or process.poll() is not None)
            assert f"Others reach it at https://{NAME}" in log.read_text()
            sockets = psutil.Process(process.pid).net_connections()
            assert [tuple(one.laddr) for one in sockets if one.status == "LISTEN"] == [("127.0.0.1", port)]

            assert client.get("/healthz").text == "ok"
            assert client.get("/").status_code == 401
            assert client.get("/", headers={"Host": "other.example.org"}).status_code == 403
            cookie, *attributes = client.get(f"/?token={TOKEN}").headers["Set-Cookie"].split("; ")
            assert "Secure" in attributes
            client.headers["Cookie"] = cookie
            model.say("Hello yourself.")
            assert "Hello yourself." in Member(f"https://{NAME}", http=client).ask("Hello.")
        finally:
            process.terminate()
    assert process.returncode == 0
    assert TOKEN not in log.read_text() and "Traceback" not in log.read_text()

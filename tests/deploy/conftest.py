import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.server import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@pytest.fixture
def nginx(tmp_path):
    """Runs a shipped configuration with only its ports and paths replaced, and gives the folder of its logs."""
    if not NGINX:
        pytest.skip("nginx is not installed.")
    folder, processes = tmp_path / "nginx", []

    def nginx(name, port, replacements):
        text = (DEPLOY / name).read_text()
        for shipped, ours in replacements.items():
            assert shipped in text
            text = text.replace(shipped, ours)
        folder.mkdir()
        (folder / name).write_text(text)
        # Started by root, its workers would become a user who cannot enter the test's folder.
        options = "daemon off;" + (" user root;" if os.geteuid() == 0 else "")
        process = subprocess.Popen([NGINX, "-p", folder, "-e", "stderr", "-c", folder / name, "-g", options])
        processes.append(process)

        def is_listening():
            assert process.poll() is None
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                return True

        wait_for(is_listening)
        return folder

    yield nginx
    for process in processes:
        process.terminate()
        process.wait(30)

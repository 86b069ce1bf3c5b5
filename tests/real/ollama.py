"""A private Ollama server."""

import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.support.server import environment, free_port, wait_for


@contextmanager
def private_ollama(home, modelfiles, port=0):
    """Yields its address. `modelfiles` has the text of each model's Modelfile, by name."""
    url = f"http://127.0.0.1:{port or free_port()}"
    env = environment() | {"OLLAMA_HOST": url, "HOME": str(home), "OLLAMA_NO_CLOUD": "1"}
    env["OLLAMA_KEEP_ALIVE"] = "-1"  # Or it unloads its model while other servers have their turn.

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).is_success

    with (
        (home / "log").open("w") as log,
        subprocess.Popen(["ollama", "serve"], env=env, stdout=log, stderr=log) as server,
    ):
        try:
            wait_for(is_up)
            for name, text in modelfiles.items():
                (home / "Modelfile").write_text(text)
                subprocess.run(["ollama", "create", name], env=env, cwd=home, check=True, capture_output=True)
            yield url
        finally:
            server.terminate()

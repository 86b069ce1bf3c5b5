"""mayirun in front of one GGUF file, on each of the servers that are compared."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mayirun.models.builtin.threads import usable_cores
from mayirun.models.profiles import Choices
from mayirun.models.protocol import CancelHandle
from mayirun.settings import Settings
from mayirun.wiring import Services, wire
from tests.real.ollama import private_ollama

SERVERS = ("untuned", "wheel", "llama-server", "ollama")
# The wheel with llama.cpp's defaults, and a core left free while it writes. It ends when its input closes.
_UNTUNED = """
import os, sys, xllamacpp
params = xllamacpp.CommonParams()
params.model.path, cores = sys.argv[1], int(sys.argv[2])
params.hostnames, params.port, params.n_parallel, params.n_ctx = ["127.0.0.1"], 0, 1, 8192
params.cpuparams.n_threads, params.cpuparams_batch.n_threads = max(1, min(cores - 1, 8)), cores
params.cache_ram_mib, params.verbosity = 1024, 1
server = xllamacpp.Server(params)
print(server.listening_address, flush=True)
os.read(0, 1)
os._exit(0)
"""


@contextmanager
def open_product(server: str, gguf: Path, program: Path | None) -> Iterator[Services]:
    """With the model loaded."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        upstream, model, environ = "", str(gguf), {}
        if server == "ollama":
            # Ollama cannot read these files' own templates, so each family's is written out in its language.
            templates = Path(__file__).with_name("templates").iterdir()
            template = next(path for path in templates if path.stem in gguf.name.lower()).read_text()
            upstream = stack.enter_context(
                private_ollama(folder, {"m": f'FROM {gguf}\nTEMPLATE """{template}"""'})
            )
            model = "m:latest"
        elif server == "untuned":
            command = [sys.executable, "-c", _UNTUNED, str(gguf), str(usable_cores())]
            child = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            upstream, model = child.stdout.readline().decode().strip() + "/v1", ""
        elif server == "llama-server":
            environ = {"PATH": str(program.absolute().parent)}
        settings = Settings(data_dir=folder / "data", cache_dir=folder, upstream=upstream, model=model)
        services = stack.enter_context(wire(settings, environ))
        services.servers.await_ready(lambda: False, lambda _: None)
        first, name = services.servers.find("")
        profile = services.profiles.profile(first, name, CancelHandle())
        if server == "untuned":
            services.profiles.choose(profile, Choices(thinking=False))
        print(f"{server}: {profile.style} style. {getattr(first.backend, 'program_in_use', '')}", flush=True)
        yield services

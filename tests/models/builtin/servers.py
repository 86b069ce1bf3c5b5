"""Stand-ins on loopback for Hugging Face, and for an Ollama that can pull."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.model import Model, Pause, _Handler

REVISION = "a" * 40
PAGE = 3  # files in one page of a listing


class Hub:
    def __init__(self):
        self.repositories = {}
        self.requests = []  # (path, headers)
        # What happens to the next requests for a large file: "cut", "damage", "whole", a status or a Pause.
        self.faults = []
        self.elsewhere = None  # Another hub, to which files are redirected.
        self.gated = False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _HubHandler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def ranges(self):
        """Of each request for a file."""
        return [headers["Range"] for path, headers in self.requests if "/resolve/" in path]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def _is_large(path):
    return path.endswith((".gguf", ".safetensors"))


def _entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data)}
    if _is_large(path):
        return entry | {"oid": "b" * 40, "lfs": {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}}
    return entry | {"oid": hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()}


class _HubHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        hub = self.server.hub
        hub.requests.append((self.path, self.headers))
        name, rest = re.search(r"^(?:http://[^/]+)?(?:/api/models)?/([^/]+/[^/]+)(.*)", self.path).groups()
        if (files := hub.repositories.get(name)) is None:
            self._send(403, b"Forbidden")
        elif isinstance(files, bytes):
            self._send(200, files)
        elif not rest:
            card = {"sha": REVISION, "gated": hub.gated, "cardData": {"license": "apache-2.0"}}
            self._send(200, json.dumps(card).encode())
        elif rest.startswith(f"/tree/{REVISION}"):
            self._page([_entry(*file) for file in files.items()], int(rest.partition("cursor=")[2] or 0))
        elif hub.gated:
            self._start(403, 0, **{"X-Error-Code": "GatedRepo"})
        elif hub.elsewhere:
            self._start(302, 0, Location=hub.elsewhere.url + self.path)
        else:
            path = unquote(rest.removeprefix(f"/resolve/{REVISION}/"))
            with suppress(ConnectionError):
                self._file(files[path], hub.faults.pop(0) if hub.faults and _is_large(path) else None)

    def _page(self, entries, first):
        body, after = json.dumps(entries[first : first + PAGE]).encode(), first + PAGE
        link = {"Link": f'<https://hub.invalid/tree?cursor={after}>; rel="next"'} if entries[after:] else {}
        self._start(200, len(body), **link)
        self.wfile.write(body)

    def _file(self, data, fault):
        if isinstance(fault, int):
            return self._send(fault, b"")
        ranged = self.headers["Range"] and fault != "whole"
        data = data[int(self.headers["Range"][6:-1]) :] if ranged else data
        self._start(206 if ranged else 200, len(data))
        half = len(data) // 2
        self.wfile.write(data[:half])
        if isinstance(fault, Pause):
            fault.reached.set()
            fault.release.wait(60)
        if fault != "cut":
            self.wfile.write(b"x" * (len(data) - half) if fault == "damage" else data[half:])
        return None

    def _start(self, status, length, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, status, body):
        self._start(status, len(body))
        self.wfile.write(body)


class EmptyOllama(Model):
    def __init__(self, port=0):
        super().__init__(port)
        self.names = []
        self.pulled = []
        self.faults = []  # For the next pulls: an error's text, or a Pause.
        self._server.RequestHandlerClass = _PullHandler


class _PullHandler(_Handler):
    def do_POST(self):
        if self.path != "/api/pull":
            return super().do_POST()
        model = self.server.model
        name = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
        model.pulled.append(name)
        model.headers.append(dict(self.headers))
        fault = model.faults.pop(0) if model.faults else None
        self._json('{"status": "pulling manifest"}\n')
        self._line(status="pulling", digest="sha256:1", total=2_000_000_000, completed=500_000_000)
        if isinstance(fault, str):
            self._line(error=fault)
        elif not fault or self._pause(fault):
            model.names.append(name)
            self._line(status="success")
        return None

    def _line(self, **fields):
        self.wfile.write(json.dumps(fields).encode() + b"\n")

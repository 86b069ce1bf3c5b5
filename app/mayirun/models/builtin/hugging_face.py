"""Hugging Face's HTTP API: what a model would take to download, and its bytes."""

import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from mayirun.errors import Refusal
from mayirun.models.builtin.names import CONVERTED, ModelReference, whole_models
from mayirun.models.protocol import LOOKUP_SECONDS, CancelHandle

_TO_CONVERT = re.compile(
    r"(config|tokenizer|tokenizer_config)\.json|chat_template\.jinja|model(-[\d]+-of-\d+)?\.safetensors"
)
# Bytes for 32 weights of two bytes each. Q4_0 takes 18, but leaves the embeddings at Q8_0.
_BLOCK_BYTES = {"Q8_0": 34, "Q4_0": 20}
MAX_PAGES = 50  # of a repository's list of files
SILENCE_SECONDS = 60
_DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class ModelUnavailable(Refusal):
    """The hub works, but does not give out this model."""


class HubUnreachable(Refusal):
    """A failure that may pass."""


@dataclass(frozen=True)
class RemoteFile:
    path: str
    size: int
    digest: str  # SHA-256 for a large file; git's SHA-1 for a small one.


@dataclass(frozen=True)
class DownloadPlan:
    reference: ModelReference
    revision: str
    licence: str
    files: tuple[RemoteFile, ...]
    quant: str = ""  # To convert it to.

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def converted_size(self) -> int:
        return self.size * _BLOCK_BYTES.get(self.quant, 0) // 64

    @property
    def file_name(self) -> str:
        if self.converted_size:
            return f"{self.reference.name}-{self.quant}.gguf"
        return PurePosixPath(self.files[0].path).name


class HuggingFace:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._url = (environ.get("HF_ENDPOINT") or "https://huggingface.co").strip().rstrip("/")
        try:
            self.host = urlsplit(self._url).hostname or ""
        except ValueError:
            self.host = ""
        if not self.host or not self._url.startswith(("http://", "https://")):
            raise Refusal("Correct HF_ENDPOINT: it must be a whole address, such as https://huggingface.co.")

    def plan(self, reference: ModelReference) -> DownloadPlan:
        api = f"{self._url}/api/models/{reference.repository}"
        with self._client(LOOKUP_SECONDS) as client:
            try:
                card = self._checked(client.get(api), reference).json()
                revision = _hexadecimal(card["sha"])
                if card.get("gated") and not self._environ.get("HF_TOKEN"):
                    raise self._gated(reference)
                entries = self._files(client, f"{api}/tree/{revision}?recursive=true", reference)
                paths, quant = _needed(reference, list(entries))
                files = tuple(_remote(entries[path]) for path in paths)
                return DownloadPlan(reference, revision, _licence(card.get("cardData") or {}), files, quant)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise Refusal(
                    f"{self.host} did not answer like Hugging Face; check the network and HF_ENDPOINT."
                ) from None

    @contextmanager
    def read(
        self, plan: DownloadPlan, file: RemoteFile, offset: int, cancel_handle: CancelHandle
    ) -> Iterator[tuple[int, Iterator[bytes]]]:
        """Where the bytes really start, since a server may ignore a range, and the bytes."""
        url = f"{self._url}/{plan.reference.repository}/resolve/{plan.revision}/{quote(file.path)}"
        # After a redirect too, only a new connection shows its socket to `cancel_handle`.
        headers = {"Accept-Encoding": "identity", "Connection": "close"}
        if offset:
            headers["Range"] = f"bytes={offset}-"
        patience = self._environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "")
        seconds = int(patience) if re.fullmatch(r"[1-9][0-9]{0,5}", patience) else SILENCE_SECONDS
        with (
            self._client(seconds) as client,
            client.stream("GET", url, headers=headers, extensions={"trace": cancel_handle.trace}) as response,
        ):
            self._checked(response, plan.reference)
            yield offset if response.status_code == 206 else 0, response.iter_bytes()

    def _files(self, client: httpx.Client, url: str, reference: ModelReference) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        page = httpx.URL(url)
        for _ in range(MAX_PAGES):
            response = self._checked(client.get(page), reference)
            entries |= {entry["path"]: entry for entry in response.json() if entry["type"] == "file"}
            if not (following := response.links.get("next")):
                return entries
            # A mirror may name the hub itself, and the token is for this host alone.
            page = page.copy_with(query=httpx.URL(following["url"]).query)
        raise ModelUnavailable(f"{reference.repository} has too many files to list; name another.")

    def _gated(self, reference: ModelReference) -> ModelUnavailable:
        return ModelUnavailable(
            f"{reference.repository} is gated; request access in a browser at {self.host}/{reference.repository}, "
            "then set HF_TOKEN to a token of that account."
        )

    def _checked(self, response: httpx.Response, reference: ModelReference) -> httpx.Response:
        status = response.status_code
        if response.headers.get("X-Error-Code") == "GatedRepo":
            raise self._gated(reference)
        if status in (401, 403, 404, 410, 451):
            raise ModelUnavailable(
                f"{self.host} does not give out {reference.repository} ({status}); check the name, "
                "and set HF_TOKEN if the model is private or gated."
            )
        if not response.is_success:
            raise HubUnreachable(f"{self.host} failed ({status}); try again later.")
        return response

    @contextmanager
    def _client(self, seconds: float) -> Iterator[httpx.Client]:
        if self._environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true"):
            raise Refusal("HF_HUB_OFFLINE forbids a download; unset it, or name a GGUF file with --model.")
        token = self._environ.get("HF_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Refusal("HF_TOKEN holds a character that no token has; paste it again.")
        # httpx itself reads the proxy variables, SSL_CERT_FILE and SSL_CERT_DIR.
        bundle = self._environ.get("REQUESTS_CA_BUNDLE") or self._environ.get("CURL_CA_BUNDLE")
        try:
            client = httpx.Client(
                headers={"Authorization": f"Bearer {token}"} if token else {},  # Not sent on to other hosts.
                verify=ssl.create_default_context(cafile=bundle) if bundle else True,
                timeout=httpx.Timeout(seconds, connect=LOOKUP_SECONDS),
                follow_redirects=True,
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL):
            raise Refusal(
                "The proxy or certificate settings cannot be used; check HTTPS_PROXY and ALL_PROXY "
                "(SOCKS is not supported), SSL_CERT_FILE and REQUESTS_CA_BUNDLE."
            ) from None
        try:
            with client:
                yield client
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if "CERTIFICATE" in str(error):
                raise Refusal(
                    f"The certificate of {self.host} is not trusted; name your network's in SSL_CERT_FILE."
                ) from None
            raise HubUnreachable(
                f"{self.host} cannot be reached; check the network and try again, "
                "or name a GGUF file with --model."
            ) from None


def _needed(reference: ModelReference, paths: list[str]) -> tuple[list[str], str]:
    """The files, and what they must be converted to."""
    if chosen := reference.choose(paths):
        return [chosen], ""
    if models := whole_models(paths):
        quants = sorted({re.split(r"[-./]", path)[-2][:40] for path in models})
        raise ModelUnavailable(
            f"{reference.repository} has no single file for {reference.quant or 'the usual quants'}; "
            f"write hf:{reference.repository}:QUANT with one of {', '.join(quants[:30])}."
        )
    usual = next((quant for family, quant in CONVERTED.items() if family in reference.name.lower()), "")
    if usual and any(path.endswith(".safetensors") for path in paths):
        if (quant := reference.quant.upper() or usual) in _BLOCK_BYTES:
            return list(filter(_TO_CONVERT.fullmatch, paths)), quant
        raise ModelUnavailable(
            f"{reference.repository} can be converted only to Q8_0 or Q4_0; leave out :{reference.quant}."
        )
    raise ModelUnavailable(
        f"{reference.repository} has no model in a single GGUF file; name a repository that has one, "
        "as most of those that end in -GGUF do."
    )


def _remote(entry: dict[str, Any]) -> RemoteFile:
    stored = entry.get("lfs") or entry
    return RemoteFile(entry["path"], int(stored["size"]), _hexadecimal(stored["oid"]))


def _hexadecimal(digest: str) -> str:
    """Digests become parts of paths."""
    if not _DIGEST.fullmatch(digest):
        raise ValueError(digest)
    return digest


def _licence(card: dict[str, Any]) -> str:
    licence = card.get("license_name") or card.get("license") or ""
    text = ", ".join(licence) if isinstance(licence, list) else str(licence)
    return "".join(filter(str.isprintable, text))[:80]

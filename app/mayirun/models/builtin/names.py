"""What `--model` can name for the built-in engine, and which of a repository's files that means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from mayirun.errors import Refusal

USUAL_QUANTS = ("MXFP4", "Q4_K_M", "Q4_0", "Q5_K_M", "Q8_0")  # In order of preference.
_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
_REFERENCE = re.compile(rf"hf:({_PART}/{_PART})(?::({_PART}))?")
_NOT_A_WHOLE_MODEL = re.compile(
    r"mmproj|imatrix|(^|[-_./])(eagle\d?|draft)[-_.]|-\d{5}-of-\d{5}\.gguf$", re.IGNORECASE
)


@dataclass(frozen=True)
class ModelReference:
    repository: str
    quant: str = ""

    @property
    def name(self) -> str:
        return re.sub(r"[-_.]gguf$", "", self.repository.partition("/")[2], flags=re.IGNORECASE)

    def __str__(self) -> str:
        return f"hf:{self.repository}{self.quant and ':'}{self.quant}"

    def choose(self, paths: Iterable[str]) -> str | None:
        models = whole_models(paths)
        for quant in [self.quant] if self.quant else USUAL_QUANTS:
            ending = re.compile(rf"(^|[-_./]){re.escape(quant)}(\.gguf)?$", re.IGNORECASE)
            if found := next(filter(ending.search, models), None):
                return found
        return models[0] if len(models) == 1 and not self.quant else None


@dataclass(frozen=True)
class Suggestion:
    reference: ModelReference
    size: str
    tested: bool


# The first that can be had is offered to someone who has no model.
SUGGESTED = (
    Suggestion(ModelReference("HuggingFaceTB/SmolLM3-3B"), "6.2 GB, converted to 1.9 GB", True),
    Suggestion(ModelReference("ibm-granite/granite-3.3-2b-instruct"), "5.1 GB, converted to 1.6 GB", True),
    Suggestion(ModelReference("unsloth/Qwen3-4B-Instruct-2507-GGUF", "Q4_K_M"), "2.5 GB", False),
    Suggestion(ModelReference("HuggingFaceTB/SmolLM2-1.7B-Instruct"), "3.4 GB, converted to 1.8 GB", True),
)
# Families that are converted from safetensors, with the usual quant. Others split text differently, and would be
# converted into nonsense without any error.
CONVERTED = {"smollm2": "Q8_0", "smollm3": "Q4_0", "granite-3.3": "Q4_0"}


def whole_models(paths: Iterable[str]) -> list[str]:
    """Shortest first, so that a plain quant wins over a variant whose name ends the same way."""
    models = (p for p in paths if PurePosixPath(p).suffix == ".gguf" and not _NOT_A_WHOLE_MODEL.search(p))
    return sorted(models, key=lambda path: (len(path), path))


def is_for_engine(model: str) -> bool:
    """Ollama's names can hold slashes too, and end in .gguf after a colon."""
    return model.startswith(("hf:", "/", "./", "../", "~")) or (
        model.lower().endswith(".gguf") and ":" not in model
    )


def parse(model: str) -> ModelReference:
    if not (match := _REFERENCE.fullmatch(model)):
        raise Refusal("Correct --model: write a Hugging Face model as hf:OWNER/REPO or hf:OWNER/REPO:QUANT.")
    return ModelReference(match[1], match[2] or "")

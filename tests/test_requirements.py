import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def applicable(lines, extras=()):
    requirements = (Requirement(line) for line in lines if line.strip() and not line.startswith("#"))
    return [
        r for r in requirements if not r.marker or any(r.marker.evaluate({"extra": e}) for e in ("", *extras))
    ]


def test_the_pins_are_exactly_what_the_project_needs():
    pins = {
        canonicalize_name(pin.name): next(iter(pin.specifier)).version
        for pin in applicable((ROOT / "requirements.txt").read_text().splitlines())
    }
    wanted = applicable(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    needed = set()
    while wanted:
        requirement = wanted.pop()
        name = canonicalize_name(requirement.name)
        assert name in pins and pins[name] in requirement.specifier, f"run scripts/pin: {requirement}"
        if name not in needed or requirement.extras:
            needed.add(name)
            wanted += applicable(metadata.requires(name) or [], requirement.extras)
    assert needed == pins.keys()

"""A person's named secrets. They are kept in a file of their own, which no run can read and no backup holds."""

import re
from collections.abc import Iterable

from mayirun.errors import Refusal, TooLarge
from mayirun.json_file import JsonFile
from mayirun.masking import MIN_LENGTH, Masker
from mayirun.store.data_dir import DataDir

MAX_SECRETS = 50
MAX_VALUE = 8000  # characters
_NAME = re.compile(r"[A-Z][A-Z0-9_]{2,63}")
_WORD = re.compile(r"\w+", re.ASCII)


class Secrets:
    def __init__(self, data: DataDir) -> None:
        self._data = data
        self._typed: dict[int, list[str]] = {}  # What each person has typed at a password prompt.

    def values(self, person: int) -> dict[str, str]:
        return {name: str(value) for name, value in self._file(person).read().items()}

    def named_in(self, person: int, texts: Iterable[str]) -> tuple[str, ...]:
        names = self.values(person).keys()
        return tuple(sorted(names & {word for text in texts if names for word in _WORD.findall(text)}))

    def masker(self, person: int) -> Masker:
        return Masker(self.values(person).values(), self._typed.setdefault(person, []))

    def save(self, person: int, name: str, value: str) -> None:
        name, value = name.strip(), value.strip()
        if not _NAME.fullmatch(name):
            raise Refusal("Name it with 3 to 64 capital letters, digits and _, such as WEATHER_KEY.")
        if not MIN_LENGTH <= len(value) <= MAX_VALUE or "\0" in value:
            raise Refusal(f"Give it a value of {MIN_LENGTH} to {MAX_VALUE:,} characters of text.")
        self._data.home(person).mkdir(parents=True, exist_ok=True)
        with self._file(person).change() as saved:
            if name not in saved and len(saved) >= MAX_SECRETS:
                raise TooLarge(f"You may keep {MAX_SECRETS} secrets; delete one first.")
            saved[name] = value

    def delete(self, person: int, name: str) -> None:
        if name in self.values(person):
            with self._file(person).change() as saved:
                saved.pop(name, None)

    def _file(self, person: int) -> JsonFile:
        return JsonFile(self._data.secrets(person))

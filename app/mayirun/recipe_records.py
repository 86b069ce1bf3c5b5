"""What a recipe holds beside its code. It is stored as `messages.py` says, and exported with the tools."""

from dataclasses import dataclass, field

from mayirun.attached_files import ReadOptions


@dataclass(frozen=True)
class InputTable:
    variable: str
    columns: dict[str, str] = field(hash=False)  # With their types; "" is any.
    sheet: str = ""
    is_relation: bool = False
    optional: tuple[str, ...] = ()  # The columns that a new file may lack.

    @property
    def required(self) -> dict[str, str]:
        return {name: kind for name, kind in self.columns.items() if name not in self.optional}


@dataclass(frozen=True)
class RecipeInput:
    """A file that a recipe works on. The code has its text or only table as `name`, and its path as `name_file`."""

    name: str
    file: str  # The one from which the recipe was made.
    options: ReadOptions = field(default_factory=ReadOptions)
    tables: tuple[InputTable, ...] = ()
    is_text: bool = False
    is_tidy: bool = False  # pandas alone reads such a file as mayirun does.
    usual: ReadOptions = field(
        default_factory=ReadOptions
    )  # What it showed, for a new file that leaves it open.

    @property
    def path_variable(self) -> str:
        return f"{self.name}_file"


@dataclass(frozen=True)
class Recipe:
    inputs: tuple[RecipeInput, ...] = ()
    verdict: str = ""  # Of the check when it was saved; empty if this version had none.
    reproduced: bool = False

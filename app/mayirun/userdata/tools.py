"""A user's library of JavaScript tools and Python recipes, which share one set of names. Nothing here runs one."""

import re
from collections.abc import Callable, Mapping, Sequence

from mayirun.errors import Conflict, NotFound, Refusal, TooLarge
from mayirun.messages import Tool, ToolChange
from mayirun.recipe_records import Recipe
from mayirun.store.tools import ToolStore
from mayirun.userdata import recipe_code

MAX_TOOLS = 200
MAX_DESCRIPTION = 1_000  # characters
MAX_CODE = 20_000
MAX_RECIPE = 80_000
MAX_INPUTS = 20
BUILT_IN = ("createTool", "listTools", "deleteTool")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_RECIPE_NAME = re.compile(r"[^\W_][^/\\]{0,63}")
_WORD = re.compile(r"[A-Za-z0-9_-]+")
_COMPUTED_NAME = re.compile(r"""\bgetTool\s*\((?!\s*(['"`])[\w-]+\1\s*\))""")


def checked(name: object, description: object, code: object, recipe: Recipe | None = None) -> Tool:
    if recipe and not (isinstance(name, str) and name.isprintable() and _RECIPE_NAME.fullmatch(name)):
        raise Refusal(
            "A recipe's name is up to 64 characters without / or \\, starting with a letter or digit."
        )
    if not isinstance(name, str) or not (recipe or _NAME.fullmatch(name)):
        raise Refusal(
            "A tool's name is up to 64 letters, digits, _ or -, starting with a letter, like addWalk."
        )
    if name in BUILT_IN:
        raise Refusal(f"{name} is built in; choose another name.")
    if not isinstance(description, str) or not isinstance(code, str) or not code.strip():
        raise Refusal(f"The tool {name} needs a description and code, both as text.")
    longest = MAX_RECIPE if recipe else MAX_CODE
    for what, text, limit in (("description", description, MAX_DESCRIPTION), ("code", code, longest)):
        if len(text) > limit:
            raise TooLarge(f"The {what} of {name} is over the limit of {limit:,} characters; shorten it.")
    description, code = (
        t.replace("\r\n", "\n").encode(errors="replace").decode().strip() for t in (description, code)
    )
    if recipe:
        _check_recipe(code, recipe)
    return Tool(name, description, code, recipe=recipe)


def _check_recipe(code: str, recipe: Recipe) -> None:
    parameters = recipe_code.parameters(code)
    if len(parameters) > recipe_code.MAX_PARAMETERS or len(recipe.inputs) > MAX_INPUTS:
        raise TooLarge(
            f"A recipe has at most {recipe_code.MAX_PARAMETERS} parameters and {MAX_INPUTS} inputs; split it."
        )
    names = [each.name for each in recipe.inputs]
    variables = {*names, *(table.variable for each in recipe.inputs for table in each.tables)}
    if len(set(names)) < len(names) or not all(map(str.isidentifier, variables)):
        raise Refusal("The recipe's inputs need different names, each of which is a Python variable's.")
    if both := variables & parameters.keys():
        raise Refusal(f"{min(both)} is an input of the recipe; give the parameter another name.")


def named_in(code: str, tools: Mapping[str, Tool]) -> list[Tool]:
    """The tools whose names stand in the code, or in the code of those tools."""
    found: dict[str, Tool] = {}
    sources = [code]
    while sources:
        for word in _WORD.findall(sources.pop()):
            if word in tools and word not in found:
                found[word] = tools[word]
                sources.append(tools[word].code)
    return list(found.values())


def computes_a_name(code: str) -> bool:
    """Whether the code visibly picks a tool as it runs, so that `named_in` may have missed it."""
    return bool(_COMPUTED_NAME.search(code))


class ToolLibrary:
    def __init__(self, store: ToolStore, changed: Callable[[int], None]) -> None:
        """`changed` is called with the owner after each change."""
        self.store, self._changed = store, changed

    def revision(self, owner: int) -> int:
        return self.store.revision(owner)

    def tools(self, owner: int, revision: int | None = None) -> dict[str, Tool]:
        return {name: tool for name, tool in self.everything(owner, revision).items() if not tool.recipe}

    def recipes(self, owner: int) -> dict[str, Tool]:
        return {name: tool for name, tool in self.everything(owner).items() if tool.recipe}

    def everything(self, owner: int, revision: int | None = None) -> dict[str, Tool]:
        latest = self.store.latest(owner, self.revision(owner) if revision is None else revision)
        return {tool.name: tool for tool in latest if tool.code}

    def deleted(self, owner: int) -> list[Tool]:
        return [tool for tool in self.store.latest(owner, self.revision(owner)) if not tool.code]

    def save(self, owner: int, tools: Sequence[Tool]) -> list[Tool]:
        """All or none. Returns those that were new or different."""
        with self.store.transaction():
            present = self.everything(owner)
            if len({*present, *(tool.name for tool in tools)}) > MAX_TOOLS:
                raise TooLarge(f"A library holds at most {MAX_TOOLS} tools; delete some first.")
            different = [tool for tool in tools if present.get(tool.name) != tool]
            for tool in different:
                if (old := present.get(tool.name)) and bool(old.recipe) != bool(tool.recipe):
                    kind = "recipe" if old.recipe else "tool"
                    raise Conflict(
                        f"There is a {kind} called {tool.name}; delete that, or choose another name."
                    )
                self.store.add(owner, tool)
        self._changed(owner)
        return different

    def delete(self, owner: int, name: str) -> None:
        with self.store.transaction():
            if name in self.everything(owner):
                self.store.add(owner, Tool(name, "", ""))
        self._changed(owner)

    def plan(self, owner: int, tools: dict[str, Tool], changes: Sequence[ToolChange]) -> list[str]:
        """Makes the changes in `tools` alone. Returns the names that are left, since they have changed otherwise."""
        left = []
        for change in changes:
            before, after = (self.store.version(owner, version) for version in (change.before, change.after))
            if tools.get(change.name) not in (before, after):
                left.append(change.name)
            elif after:
                tools[change.name] = after
            else:
                tools.pop(change.name, None)
        return left

    def apply(self, owner: int, changes: Sequence[ToolChange]) -> list[str]:
        with self.store.transaction():
            present = self.everything(owner)
            left = self.plan(owner, wanted := dict(present), changes)
            for change in changes:
                if wanted.get(change.name) != present.get(change.name):
                    self.store.add(owner, wanted.get(change.name, Tool(change.name, "", "")))
        self._changed(owner)
        return left

    def roll_back(self, owner: int, version: int) -> Tool:
        tool = self.store.version(owner, version)
        if not (tool and tool.code):
            raise NotFound("There is no such version; reload the page.")
        self.save(owner, [tool])
        return tool

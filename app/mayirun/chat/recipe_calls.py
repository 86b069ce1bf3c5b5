"""The recipes that a chat has, and the model's calls of them. A call's card shows the recipe's own code."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mayirun.attached_files import File
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import NotFound, Refusal
from mayirun.messages import Call, Note, Result, Tool, new_id
from mayirun.prompting.code_checks import assigned_names, parsed
from mayirun.prompting.inventory import RUN_RECIPE, recipe_call
from mayirun.store.projects import ProjectStore
from mayirun.userdata import recipe_inputs
from mayirun.userdata.tools import ToolLibrary


@dataclass(frozen=True)
class ChatRecipes:
    library: ToolLibrary
    projects: ProjectStore

    def of_project(self, project: str) -> dict[str, Tool]:
        if not (found := self.projects.get(project)):
            return {}
        names = self.projects.recipes(project)
        return {name: tool for name, tool in self.library.recipes(found.owner).items() if name in names}

    def of_chat(self, chat: OpenChat) -> dict[str, Tool]:
        info = chat.repo.find_info()
        return self.of_project(info.project if info else "") | self.library.recipes(chat.owner)

    def expand(self, chat: OpenChat, call: Call) -> Call:
        """Inside `chat.change()`. Code that calls a recipe gives way to that recipe, or is settled with why not."""
        if not (request := _request(call)):
            return call
        recipes, assigned = self.of_chat(chat), assigned_names(call.code)
        # A small model may import or define the function that it was told to call.
        is_saved = any(str(_value(name)) in recipes for name in request[0].args[:1])
        if RUN_RECIPE in assigned and not is_saved:
            return call
        try:
            code = self._script(chat, recipes, request, assigned)
        except Refusal as refusal:
            note = Note(f"Hint: {refusal}", "hint") if isinstance(refusal, NotFound) else Note(str(refusal))
            chat.repo.save_result(call, "skipped", Result(notes=(note,)))
            return replace(call, state="skipped")
        chat.repo.save_result(call, "edited", Result())
        chat.repo.add_call(call := replace(call, id=new_id(), arguments={"code": code}, form="recipe"))
        return call

    def _script(
        self, chat: OpenChat, recipes: dict[str, Tool], requests: Sequence[ast.Call], assigned: set[str]
    ) -> str:
        """NotFound is for what the model can correct."""
        attached = list({file.name: file for file in chat.repo.files().values()}.values())
        first, *arguments = requests[0].args or [ast.Constant(None)]
        if not (tool := recipes.get(str(_value(first)))):
            raise NotFound(
                f"There is no recipe of that name. The saved ones are: {', '.join(recipes) or 'none'}."
            )
        inputs = {each.name for each in recipe_inputs.inputs_of(tool)}
        named = {str(each.arg): each.value for each in requests[0].keywords}
        values = {name: _value(node) for name, node in named.items() if name not in inputs}
        if len(requests) > 1 or None in values.values():
            raise NotFound(f"Write one call with plain values, as in {recipe_call(tool)}.")
        nodes = recipe_inputs.assigned(tool, {name: named[name] for name in inputs & named.keys()}, arguments)
        files = {name: _file(node, attached, assigned) for name, node in nodes.items()}
        if len(inputs) == 1 and attached and not files:
            files = dict.fromkeys(inputs, attached[-1])
        return recipe_inputs.script(tool, files, values, attached, is_new_chat=False)


def _request(call: Call) -> list[ast.Call]:
    is_candidate = call.state == "waiting" and call.complete and call.language == "python"
    if not (is_candidate and RUN_RECIPE in call.code and (tree := parsed(call.code))):
        return []
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [node for node in calls if isinstance(node.func, ast.Name) and node.func.id == RUN_RECIPE]


def _value(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return None


def _file(node: ast.expr, attached: Sequence[File], assigned: set[str]) -> File:
    """By its name, or by its variable unless the code that calls the recipe has assigned that."""
    word = node.id if isinstance(node, ast.Name) and node.id not in assigned else _value(node)
    with_tables = [file for file in attached if file.tables]
    for file in attached:
        if word in (file.name, file.variable) or (word == "df" and with_tables == [file]):
            return file
    names = ", ".join(repr(file.name) for file in attached)
    if not names:
        raise Refusal("The recipe needs a file; attach one first.")
    raise NotFound(f"Give the recipe the name of an attached file: {names}.")

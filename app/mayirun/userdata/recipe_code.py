"""A recipe's code, read and rewritten without running it. A parameter is a line such as `year = 2025  # parameter`."""

import ast
import builtins
import keyword
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from mayirun.errors import Conflict, Refusal

MARK = "# parameter"
MAX_PARAMETERS = 20
MAX_VALUES = 200  # that are offered for making one
_FILENAME = "recipe"
_IN_TEXT = re.compile(r'(?:@|\b(?:from|join)\s+"?)(\w+)', re.IGNORECASE)
_KINDS = {int: "a number", float: "a number", bool: "True or False", list: "a list such as [1, 'a']"}


@dataclass(frozen=True)
class Value:
    """A value that is written out in the code, in one place or several."""

    value: object
    nodes: tuple[ast.expr, ...]

    @property
    def key(self) -> str:
        return f"{self.nodes[0].lineno}:{self.nodes[0].col_offset}:{self.value!r}"[:100]

    @property
    def lines(self) -> list[int]:
        return sorted({node.lineno for node in self.nodes})

    @property
    def typed(self) -> str:
        """As a person would type it into a field."""
        return str(self.value)


def tree_of(code: str) -> ast.Module:
    warnings.filterwarnings("ignore", module=_FILENAME)
    try:
        return ast.parse(code, _FILENAME)
    except SyntaxError as error:
        raise Refusal(f"Line {error.lineno or 1} is not valid Python ({error.msg}); correct it.") from None
    except (ValueError, RecursionError, MemoryError):
        raise Refusal("The code is too deeply nested, or holds a null character; correct it.") from None


def names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def words_in(code: str) -> set[str]:
    """Its names, and those by which DuckDB and `DataFrame.query` find variables from within a text."""
    return names_in(tree := tree_of(code)) | names_in_texts(tree)


def names_in_texts(tree: ast.AST) -> set[str]:
    texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {name for text in texts if isinstance(text, str) for name in _IN_TEXT.findall(text)}


def rewritten(code: str, changes: Iterable[tuple[ast.expr | ast.stmt, str]]) -> str:
    """With each node's text replaced."""
    data, span = code.encode(), _spans(code)
    for node, text in sorted(changes, key=lambda change: -span(change[0]).start):
        data = data[: span(node).start] + text.encode() + data[span(node).stop :]
    return data.decode()


def _spans(code: str) -> Callable[[ast.expr | ast.stmt], slice]:
    """Where a node is among the code's bytes."""
    starts = [0, 0, *(found.end() for found in re.finditer(rb"\r\n?|\n", code.encode()))]
    return lambda node: slice(
        starts[node.lineno] + node.col_offset, starts[node.end_lineno or 0] + (node.end_col_offset or 0)
    )


def _nodes(tree: ast.AST) -> Iterator[tuple[ast.AST, bool]]:
    """Those for which a variable could stand, in order, each with whether it is within an f-string."""
    stack = [(tree, False)]
    while stack:
        node, is_inner = stack.pop()
        if isinstance(node, ast.pattern):
            continue
        yield node, is_inner
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.JoinedStr | ast.UnaryOp | ast.Expr):
            children = [child for child in children if not isinstance(child, ast.Constant)]
        stack += [(child, is_inner or isinstance(node, ast.JoinedStr)) for child in reversed(children)]


def literals(code: str) -> Iterator[tuple[ast.expr, object]]:
    """Texts, numbers, truth values and lists of them."""
    data, span = code.encode(), _spans(code)
    for node, is_inner in _nodes(tree_of(code)):
        if isinstance(node, ast.expr) and (value := _literal(node)) is not None:
            # Before Python 3.12, a place within an f-string can be wrong.
            written = data[span(node)].decode(errors="replace").replace('"', "'")
            if not is_inner or written == repr(value):
                yield node, value


def texts_with(code: str, word: str) -> list[ast.Constant | ast.JoinedStr]:
    """The texts and f-strings in which it is written as a word of its own."""
    pattern = re.compile(rf"(?:(?<![\w./-])|(?<=\W\./)){re.escape(word)}(?!\w)")
    return [
        node
        for node, is_inner in _nodes(tree_of(code))
        if isinstance(node, ast.Constant | ast.JoinedStr)
        and not is_inner
        and any(
            isinstance(part, ast.Constant) and isinstance(part.value, str) and pattern.search(part.value)
            for part in ast.walk(node)
        )
    ]


def _literal(node: ast.expr) -> object:
    if isinstance(node, ast.Constant | ast.UnaryOp | ast.List):
        with suppress(ValueError, TypeError, RecursionError):
            value = ast.literal_eval(node)
            # Not what `repr` could not write, such as infinity.
            if type(value) in (str, *_KINDS) and value != [] and ast.literal_eval(repr(value)) == value:
                return value
    return None


def parameters(code: str) -> dict[str, Value]:
    lines, found = code.split("\n"), {}
    for statement in tree_of(code).body:
        match statement:
            case ast.Assign([ast.Name(name)], node) if (
                lines[(node.end_lineno or 1) - 1].rstrip().endswith(MARK)
            ):
                if (value := _literal(node)) is None:
                    raise Refusal(
                        f"The parameter {name} needs a plain value: a text, a number, True, False or a list."
                    )
                if name in found:
                    raise Refusal(f"The parameter {name} is set twice; remove one of the lines.")
                found[name] = Value(value, (node,))
    return found


def values(code: str) -> list[Value]:
    """Those that could become parameters. Equal texts are one value, but equal numbers may mean different things."""
    taken = {
        line
        for each in parameters(code).values()
        for line in range(each.lines[0], (each.nodes[0].end_lineno or 0) + 1)
    }
    found: dict[object, Value] = {}
    for node, value in literals(code):
        if node.lineno not in taken and value != "":
            key = node if isinstance(value, int | float) else repr(value)
            found[key] = Value(value, (*(found[key].nodes if key in found else ()), node))
    return list(found.values())[:MAX_VALUES]


def left_in_texts(code: str) -> dict[str, list[int]]:
    """By parameter, the lines with a text that still has its value written out. Short values are found by chance."""
    present = parameters(code)
    own = {each.lines[0] for each in present.values()}
    found = {
        name: sorted({text.lineno for text in texts_with(code, each.typed)} - own)
        for name, each in list(present.items())[:MAX_PARAMETERS]
        if len(each.typed) >= (2 if isinstance(each.value, str) else 3)
    }
    return {name: lines for name, lines in found.items() if lines}


def with_parameter(code: str, key: str, name: str) -> str:
    if not (chosen := next((each for each in values(code) if each.key == key), None)):
        raise Conflict("Choose a value from the list first.")
    present = parameters(code)
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise Refusal("Call the parameter by one word of letters, digits and _, such as region.")
    is_same = name in present and present[name].value == chosen.value
    if not is_same and (name in names_in(tree_of(code)) or hasattr(builtins, name)):
        raise Conflict(f"The code has another use for the word {name}; choose another.")
    code = rewritten(code, [(node, name) for node in chosen.nodes])
    return code if is_same else f"{name} = {chosen.value!r}  {MARK}\n{'' if present else chr(10)}{code}"


def with_values(code: str, given: Mapping[str, object]) -> str:
    """A text stands for what it spells, where the parameter is no text."""
    present = parameters(code)
    if unknown := given.keys() - present.keys():
        raise Refusal(
            f"The recipe has no parameter {min(unknown)[:64]}; it has {', '.join(present) or 'none'}."
        )
    return rewritten(
        code,
        [
            (present[name].nodes[0], repr(_like(name, present[name].value, value)))
            for name, value in given.items()
        ],
    )


def _like(name: str, usual: object, value: object) -> object:
    if isinstance(usual, str):
        return str(value)
    with suppress(Refusal, ValueError):
        (statement,) = tree_of(str(value).strip()).body
        if isinstance(statement, ast.Expr):
            value = _literal(statement.value)
    if _KINDS.get(type(value)) != _KINDS[type(usual)]:
        raise Refusal(f"The parameter {name} must be {_KINDS[type(usual)]}, as in {str(usual)[:60]}.")
    return value

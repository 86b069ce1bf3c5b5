"""What a run did to variables, database tables and saved tools, in plain words."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from io import BytesIO

from mayirun.messages import Effect, TableChange, ToolChange, Variable
from mayirun.userdata import table_images
from mayirun.workspace.snapshots import Snapshots

MAX_NAMED = 8


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:MAX_NAMED])
    return shown + (f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else "")


def counted(number: int, unit: str) -> str:
    return f"{number:,} {unit}{'s' * (number != 1)}"


def size_of(variable: Variable) -> str:
    first, *others = variable.shape or (None,)
    if first is None:
        return ""
    if len(others) > 1:
        return " × ".join(f"{length:,}" for length in variable.shape)
    return " × ".join([counted(first, variable.unit), *(counted(width, "column") for width in others)])


def of_variables(before: Sequence[Variable], after: Sequence[Variable]) -> Iterator[Effect]:
    old, new = ({v.name: v for v in side if v.is_shown} for side in (before, after))
    for name, was in old.items():
        if name not in new:
            size = size_of(was)
            yield Effect(f"`{name}`{size and f' ({size})'} was deleted", "loss")
        elif (now := new[name]).shape != was.shape or (
            now.digest != was.digest and not (was.volatile and now.volatile)
        ):
            yield _changed(was, now)
    if made := [name for name, now in new.items() if name not in old and now.type != "module"]:
        yield Effect(f"New: {listed(made)}", "new")


def _changed(was: Variable, now: Variable) -> Effect:
    name = f"`{now.name}`"
    if was.type != now.type or len(was.shape) != len(now.shape):
        old, new = (" of ".join(filter(None, [side.type, size_of(side)])) for side in (was, now))
        return Effect(f"{name} was replaced: {old} became {new}", "loss" if any(was.shape) else "change")
    if not now.shape:
        values = [side.preview for side in (was, now)]
        is_short = values[0] != values[1] and all(
            0 < len(value) <= 40 and value[0] != "<" for value in values
        )
        return Effect(f"{name} went from {values[0]} to {values[1]}" if is_short else f"{name} changed")
    said, rows = [], now.shape[0] - was.shape[0]
    if rows:
        said.append(f"went from {was.shape[0]:,} to {counted(now.shape[0], now.unit)}")
    if was.columns and now.columns:
        lost = [column for column in was.columns if column not in now.columns]
        gained = [column for column in now.columns if column not in was.columns]
        altered = [
            c for c, digest in now.columns.items() if not rows and was.columns.get(c, digest) != digest
        ]
        for verb, columns in (("lost", lost), ("gained", gained), ("changed in", altered)):
            said += [f"{verb} the column{'s' * (len(columns) > 1)} {listed(columns)}"] if columns else []
    else:
        lost = []
        said += [f"now has {size_of(now)}"] if was.shape[1:] != now.shape[1:] else []
    is_loss = lost or any(new < old for old, new in zip(was.shape, now.shape, strict=True))
    return Effect(f"{name} {', and '.join(said) or 'changed'}", "loss" if is_loss else "change")


def of_table(change: TableChange, snapshots: Snapshots) -> Effect:
    sides = []
    for digest in (change.before, change.after):
        with snapshots.open_blob(digest) if digest else nullcontext(BytesIO()) as file:
            sides.append(table_images.summary(file))
    (old, old_rows), (new, new_rows) = sides
    table = f"table `{change.name}`"
    if not (old or new)["columns"]:
        return Effect(
            f"view `{change.name}`: {'changed' if old and new else 'created' if new else 'dropped'}"
        )
    if not old:
        return Effect(f"{table}: created, with {counted(len(new_rows), 'row')}")
    if not new:
        return Effect(f"{table}: dropped, with {counted(len(old_rows), 'row')}", "loss")
    same_columns = old["columns"] == new["columns"]
    counts = {
        "deleted": len(old_rows.keys() - new_rows.keys()),
        "added": len(new_rows.keys() - old_rows.keys()),
        "changed": same_columns * sum(new_rows.get(key, row) != row for key, row in old_rows.items()),
    }
    said = [f"{counted(count, 'row')} {verb}" for verb, count in counts.items() if count]
    said += ["columns changed" if not same_columns else "definition changed"] * (old["sql"] != new["sql"])
    is_loss = counts["deleted"] or len(new["columns"]) < len(old["columns"])
    return Effect(f"{table}: {', '.join(said) or 'changed'}", "loss" if is_loss else "change")


def of_tool(change: ToolChange) -> Effect:
    if not change.after:
        return Effect(f"tool `{change.name}`: deleted", "loss")
    return Effect(f"tool `{change.name}`: {'replaced' if change.before else 'saved'}")

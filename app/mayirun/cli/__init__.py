"""The `mayirun` command. Each subcommand imports what it needs when it is called."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

if sys.platform == "win32":  # Before the imports that would fail there.
    sys.exit("mayirun needs Linux or macOS. On Windows, run it inside WSL: `wsl --install`.")

from mayirun import settings
from mayirun.errors import Refusal

Command = TypeVar("Command", bound=Callable[..., Any])

ADDRESS_FLAGS = ("host", "port", "lan", "certfile", "keyfile")
RUN_FLAGS = ("run_timeout", "python", "read", "cluster")
ENGINE_FLAGS = ("data_dir", "upstream", "model", "call_style", *RUN_FLAGS)


def _flags(*names: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name in reversed(names):
            declared = settings.DECLARED[name].metadata
            kind: dict[str, Any] = (
                {"is_flag": True} if declared["kind"] is click.BOOL else {"type": declared["kind"]}
            )
            if name == "upstream":
                kind |= {"multiple": True, "callback": lambda context, option, given: " ".join(given) or None}
            if name == "read":
                kind |= {"multiple": True, "callback": lambda context, option, given: given or None}
            option = "--" + name.replace("_", "-")
            add = click.option(
                option, default=None, help=declared["help"], metavar=declared["metavar"], **kind
            )
            command = add(command)
        return command

    return decorate


def _settings(flags: dict[str, Any]) -> settings.Settings:
    """Flags count on either side of the subcommand's name."""
    before = click.get_current_context().find_root().params
    return settings.load(
        before | {name: value for name, value in flags.items() if value is not None}, os.environ
    )


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mayirun")
@_flags(*ADDRESS_FLAGS, *ENGINE_FLAGS, "no_browser")
@click.pass_context
def command(context: click.Context, /, **flags: Any) -> None:
    """A code interpreter for local models. Without a command, the same as `mayirun serve`."""
    if context.invoked_subcommand is None:
        context.invoke(serve, **flags)


@command.command()
@_flags(*ADDRESS_FLAGS, *ENGINE_FLAGS, "no_browser")
def serve(**flags: Any) -> None:
    """Start the web app and open it in a browser."""
    from mayirun.cli.serve_command import run_server

    run_server(_settings(flags))


@command.command()
@click.argument("question")
@click.option(
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Attach a file; may be repeated.",
)
@click.option("--yes", is_flag=True, help="Approve every sandboxed run, and the download of a model.")
@_flags(*ENGINE_FLAGS)
def ask(question: str, files: tuple[Path, ...], yes: bool, **flags: Any) -> None:
    """Answer one question in the terminal, without saving it.

    Code and its output go to stderr and the answer to stdout.
    """
    from mayirun.cli.ask_command import answer

    answer(_settings(flags), question, files, yes)


@command.command()
@click.argument("name")
@click.option(
    "--file",
    "files",
    multiple=True,
    metavar="[INPUT=]PATH",
    help="A file for an input, in their order; may be repeated.",
)
@click.option(
    "--set", "values", multiple=True, metavar="PARAMETER=VALUE", help="Set a parameter; may be repeated."
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for its files and charts.",
)
@click.option("--yes", is_flag=True, help="Approve the run, if it is sandboxed.")
@_flags("data_dir", *RUN_FLAGS)
def recipe(
    name: str, files: tuple[str, ...], values: tuple[str, ...], out: Path, yes: bool, **flags: Any
) -> None:
    """Run a saved recipe on new files, without a model. The server may be running."""
    from mayirun.cli.recipe_command import run_recipe

    run_recipe(_settings(flags), name, files, values, out, yes)


@command.command()
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that code works in, whose tables are read. By default a temporary one.",
)
@_flags("data_dir", *RUN_FLAGS)
def mcp(folder: Path | None, **flags: Any) -> None:
    """Serve the sandbox to an MCP host, on stdio. The host's call is the approval."""
    from mayirun.cli.mcp_command import serve_stdio

    serve_stdio(_settings(flags), folder)


@command.command()
@click.option("--yes", is_flag=True, help="Agree to the download of a model.")
@_flags("host", "port", "upstream", "model")
def proxy(yes: bool, **flags: Any) -> None:
    """Serve only the OpenAI-compatible API, which adds tool calls to any model."""
    from mayirun.cli.proxy_command import run_proxy

    run_proxy(_settings(flags), yes)


@command.command()
@_flags(*ENGINE_FLAGS)
def doctor(**flags: Any) -> None:
    """Check the model, the sandbox and the runtimes."""
    from mayirun.cli.doctor_command import report

    sys.exit(0 if report(_settings(flags)) else 1)


@command.command()
@_flags(*ADDRESS_FLAGS, "data_dir")
def link(**flags: Any) -> None:
    """Print the link that signs a browser in."""
    from mayirun.cli.link_command import sign_in_link

    click.echo(sign_in_link(_settings(flags)))


@command.command()
@click.argument("archive", required=False, type=click.Path(path_type=Path))
@_flags("data_dir")
def backup(archive: Path | None, **flags: Any) -> None:
    """Write the whole data folder to one archive. The server may be running."""
    from mayirun.cli.backup_commands import run_backup

    run_backup(_settings(flags), archive)


@command.command()
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_flags("data_dir")
def restore(archive: Path, **flags: Any) -> None:
    """Fill a data folder that has no chats from a backup."""
    from mayirun.cli.backup_commands import run_restore

    run_restore(_settings(flags), archive)


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        command(prog_name="mayirun")
    except Refusal as refusal:
        sys.exit(f"Error: {refusal}")

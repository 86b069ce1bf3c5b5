"""Getting a model in the terminal: the offer, the answer and a progress bar, all on stderr."""

import sys
import time

import click

from mayirun.errors import Refusal
from mayirun.models.servers import POLL_SECONDS, ModelServers
from mayirun.models.setup import Offer, Stage

STEPS = 1000


def get_ready(servers: ModelServers, yes: bool) -> None:
    """Returns when there is a model to ask. A failure ends the command, and running it again goes on from there."""
    announced = ""
    while (setup := servers.refresh()).stage != "ready" and servers.needs_setup(""):
        if setup.problem:
            raise Refusal(setup.problem)
        if setup.offer and setup.stage == "offered":
            _agree(setup.offer, yes)
            servers.proceed()
        elif setup.total:
            _show_progress(servers, setup.stage)
        else:
            if setup.stage == "loading" != announced:
                click.echo("Loading the model.", err=True)
            announced = setup.stage
            time.sleep(POLL_SECONDS)


def _agree(offer: Offer, yes: bool) -> None:
    click.echo(f"mayirun needs a model: {offer.name} ({offer.terms}). {offer.note}".rstrip(), err=True)
    if yes:
        return
    click.echo("Download it? [y/N] ", err=True, nl=False)
    if not (reply := sys.stdin.readline()):
        click.echo(err=True)
        raise Refusal("Nobody is there to agree to the download; run this in a terminal, or pass --yes.")
    if reply.strip().lower() not in ("y", "yes"):
        raise Refusal("Nothing was downloaded; name a GGUF file with --model, or a server with --upstream.")


def _show_progress(servers: ModelServers, stage: Stage) -> None:
    with click.progressbar(range(STEPS), label=stage.capitalize(), file=sys.stderr) as bar:
        while (setup := servers.setup).stage == stage:
            bar.update(STEPS * setup.done // max(setup.total, 1) - bar.pos)
            time.sleep(POLL_SECONDS)
        if setup.stage != "offered":
            bar.update(STEPS - bar.pos)

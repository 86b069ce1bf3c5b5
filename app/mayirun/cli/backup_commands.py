"""`mayirun backup` and `mayirun restore`."""

import signal
import time
from pathlib import Path

import click

from mayirun.backup.create import write_backup
from mayirun.backup.restore import restore_backup
from mayirun.settings import Settings
from mayirun.store.data_dir import DataDir

MAX_REMARKS = 20


def run_backup(settings: Settings, archive: Path | None) -> None:
    _tidy_up_when_terminated()
    archive = archive or Path()
    if archive.is_dir():
        archive /= time.strftime("mayirun-%Y-%m-%d-%H%M%S.zip")
    remarks = write_backup(DataDir(settings.data_dir), archive)
    for remark in remarks[:MAX_REMARKS]:
        click.echo(remark, err=True)
    if len(remarks) > MAX_REMARKS:
        click.echo(f"The same goes for {len(remarks) - MAX_REMARKS:,} more.", err=True)
    click.echo(f"Wrote {archive}. It holds every chat and the sign-in token, so keep it private.")


def run_restore(settings: Settings, archive: Path) -> None:
    _tidy_up_when_terminated()
    aside = restore_backup(DataDir(settings.data_dir), archive)
    click.echo(f"Restored {settings.data_dir} from {archive}.")
    if aside:
        click.echo(f"What it replaced is in {aside}; delete that when you no longer need it.")


def _tidy_up_when_terminated() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)

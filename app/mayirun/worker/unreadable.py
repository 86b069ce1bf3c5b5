"""Why an attached file gives nothing."""

from __future__ import annotations


class Unreadable(Exception):
    """The message names the cause and the fix."""


class TooLargeForMemory(Unreadable):
    """A table that DuckDB may still be able to read in place."""

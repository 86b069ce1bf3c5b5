"""Finds calls in a model's reply, in any dialect, as it streams. Text in, events out; no I/O."""

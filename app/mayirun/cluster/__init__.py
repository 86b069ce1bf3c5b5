"""Runs on a Ray cluster. Each node hosts a `LocalExecutor`; the server keeps the only lasting copy of everything."""

"""Starts, limits and supervises the sandboxed workers that run code."""

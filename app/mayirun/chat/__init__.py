"""Turns, the approval gate, prompts and the feed for viewers. Shared by the web app and the terminal."""

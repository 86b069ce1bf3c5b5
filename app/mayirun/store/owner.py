"""The owner is always the first user."""

OWNER = 1

"""Recipes: making one from a chat, checking it, running it and exporting it. They are kept in the tool library."""

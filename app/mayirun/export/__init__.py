"""One chat out, as Markdown, JSON or a notebook, and in again from JSON."""

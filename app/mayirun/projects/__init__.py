"""Projects: their settings and files, sharing them, and the overview of a class."""

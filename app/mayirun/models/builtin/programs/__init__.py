"""Programs that `children.py` starts. Nothing imports them, and they import nothing of mayirun."""

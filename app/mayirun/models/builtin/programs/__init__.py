"""Programs that `subprocesses.py` starts. Nothing imports them, and they import nothing of mayirun."""

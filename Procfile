web: env PYTHONPATH=app python -m mayirun --lan --no-browser

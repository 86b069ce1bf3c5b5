"""Real models on each kind of server: whether they run code, and how long an answer takes."""

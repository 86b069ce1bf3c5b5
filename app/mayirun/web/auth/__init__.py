"""Who may make a request, how often, and for how long."""

"""The sandboxes. Each turns a command line and an `Access` into a confined `Command`."""

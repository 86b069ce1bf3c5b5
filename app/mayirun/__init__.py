"""mayirun: a code interpreter for local models. Every module in this package is private."""

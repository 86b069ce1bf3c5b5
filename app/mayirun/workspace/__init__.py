"""A chat's folder on disk: safe paths, snapshots and diffs."""

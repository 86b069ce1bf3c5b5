"""Taking things out and bringing them back: one chat as a file, or the whole data folder as an archive."""

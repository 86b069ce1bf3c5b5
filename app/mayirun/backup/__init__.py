"""The whole data folder, to one archive and back."""

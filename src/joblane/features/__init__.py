"""One module for each feature."""

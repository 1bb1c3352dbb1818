"""A job's life, and the seam that features plug into. Nothing here names a feature."""

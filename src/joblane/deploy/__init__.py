"""Infrastructure: writing the SAM template."""

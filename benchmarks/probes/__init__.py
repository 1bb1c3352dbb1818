"""Programs that take one measurement in a fresh process, and print it as JSON on stderr."""

"""Logs, metrics, listeners and traces."""

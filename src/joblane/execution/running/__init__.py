"""Threads, the event loop, and stopping a job on either."""

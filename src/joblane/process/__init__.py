"""Threads, the event loop, forks, and stopping a job on any of them."""

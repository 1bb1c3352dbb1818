"""Running jobs in child processes, which can be ended and replaced.

`supervisor` keeps the children, `child` is its view of one, and `holdings` what that one holds.
In a child, `link` reports to the supervisor, and `serving` is the worker.
"""

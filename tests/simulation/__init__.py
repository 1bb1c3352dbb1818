"""A seeded simulation of the real pipeline under faults. See docs/guarantees.md."""

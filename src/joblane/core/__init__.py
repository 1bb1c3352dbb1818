"""A job's life, from enqueue to settlement. `lifecycle` is the place to start."""

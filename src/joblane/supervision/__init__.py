"""One process answering for another, which may freeze or die.

A `reporter` writes to a `journal`, and the other process reads that into the `holdings` of its
`ward`. The `supervisor` starts, ends and replaces each `child`, whose own end is its `link`. A
`keeper` only keeps what a worker holds while that is frozen.
"""

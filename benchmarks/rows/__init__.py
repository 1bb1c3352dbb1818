"""One module for each benchmark, found by its name. Its `rows(quick)` yields `Row`s."""

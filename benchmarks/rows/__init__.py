"""One module for each benchmark, found by its name. `rows(quick)` yields `Row`s or `Table`s."""

"""Joblane measured side by side with its peers. Run `make bench`."""

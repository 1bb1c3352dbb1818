"""An example application: the background work of a small web shop."""

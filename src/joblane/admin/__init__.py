"""Looking at and repairing a running system: status, dead letters and checks."""

"""What a run must get past: its attempts, leases and limits."""

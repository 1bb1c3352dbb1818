"""What users call to enqueue: handles, holding back, and sending in bulk."""

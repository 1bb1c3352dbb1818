"""What users declare, and the message format. This layer imports no other."""

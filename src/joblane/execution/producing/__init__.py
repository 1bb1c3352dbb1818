"""From a call to a message that the queue has accepted."""

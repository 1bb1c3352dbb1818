"""Applications that do the same work, named CONTENDER_KIND."""

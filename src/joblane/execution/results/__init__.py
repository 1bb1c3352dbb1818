"""Telling others what became of a job. Plain jobs never load this."""

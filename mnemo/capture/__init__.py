"""Conversations, one way: transcripts, then the queue, then the worker, then episodes and notes."""

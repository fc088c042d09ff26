"""Queues each experiment's requests, and commits them to Redis in groups."""

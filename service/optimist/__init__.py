"""Optimist, an online decision service: bandits over HTTP, with durable statistics in Redis."""

"""Benchmarks of regret, and of how often reports are right."""

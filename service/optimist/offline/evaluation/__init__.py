"""Estimates from a decision log what other policies would have earned."""

"""Starts real servers and calls them, for the tests and the benchmarks."""

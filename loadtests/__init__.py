"""Load tests and benchmarks. The test suite borrows `servers` from here."""

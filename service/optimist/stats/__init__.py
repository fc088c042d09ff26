"""Sufficient statistics, and how decisions and rewards move them. Pure numpy, no I/O."""

"""Reads and writes the users' CSV, Parquet and JSON Lines files."""

"""Joins experiments to the store: batching, folding, snapshots and clean-up."""

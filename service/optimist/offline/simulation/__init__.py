"""Runs policies on problems whose true rewards are known."""

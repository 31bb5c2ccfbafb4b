"""Runs users' code in processes of its own, which can be killed."""

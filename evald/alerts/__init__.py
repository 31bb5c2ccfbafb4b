"""Decides what results mean for incidents, and queues the events that report it."""

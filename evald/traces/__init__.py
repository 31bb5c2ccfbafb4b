"""Receives an agent's OpenTelemetry spans, and reads a turn's calls, ending, model and usage from them."""

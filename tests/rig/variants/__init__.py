"""Agents that use each framework in ways that the shop doesn't. They run in the shop's interpreter."""

import shop  # noqa: F401 - it turns the frameworks' uploads off

"""The `evald` command."""

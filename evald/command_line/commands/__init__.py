"""A module for each command, named after it, with a `command` in it.

`evald --help` imports them all, so each imports what is slow inside its function.
"""

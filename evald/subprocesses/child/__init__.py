"""The code that runs in the user's interpreter, where evald may not be installed.

It needs Python 3.9 and the standard library alone, and imports its siblings relatively. The Python API, which runs
agents in its own process, uses the same adapters.
"""

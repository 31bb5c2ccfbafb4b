"""The code that runs in the user's interpreter, where evald may not be installed.

It needs Python 3.9 and the standard library alone, imports its siblings relatively, and reads the objects of
Agno and Upsonic by their shape.
"""

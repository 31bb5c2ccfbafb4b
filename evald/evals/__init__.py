"""The Python API: classes in the styles of Agno and Upsonic, over evald's own runner and grader."""

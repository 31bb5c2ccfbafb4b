"""`evald probe`: a first talk with a target, to see what evald can read of it."""

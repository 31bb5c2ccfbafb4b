"""The child's entry point. Loads this folder under a private name, so that it can't shadow a user's module."""

import importlib
import sys
import types

if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036 - the user chooses this interpreter
        sys.exit("evald needs Python 3.9 or newer here, and this is " + sys.version.split()[0])
    package = types.ModuleType("_evald_child")
    package.__path__ = [__file__.rpartition("/")[0]]
    sys.path[:] = [entry for entry in sys.path if not entry.endswith("/subprocesses/child")]
    sys.modules[package.__name__] = package
    importlib.import_module("_evald_child.server").serve()

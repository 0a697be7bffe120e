"""Isolation for tests that write modules, since two of them may use the same name."""

import sys


def unload_modules(directory):
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(directory)):
            del sys.modules[name]

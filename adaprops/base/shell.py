"""Shell quoting for commands that a user can paste."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable


def format_command(argv: Iterable[str]) -> str:
    return " ".join(map(quoted, argv))


def quoted(argument: str) -> str:
    """Quote `argument` for the platform's shell."""
    if sys.platform != "win32":
        return shlex.quote(argument)
    # Only double quotes suit both cmd and PowerShell, and brackets and commas need them too.
    if re.fullmatch(r"[\w+=:./\\-]+", argument):
        return argument
    return subprocess.list2cmdline([f" {argument}"]).replace(" ", "", 1)  # the space makes it quote

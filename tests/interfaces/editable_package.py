"""A small optimizer package whose step size depends on many inputs, and an edit for each input.

Every factor of the step size is 1 until an edit changes it.
"""

from typing import NamedTuple

OPTIMIZER = '''
import ctypes
import functools
import importlib
import importlib.util
import inspect
import json
import linecache
import mimetypes
import os
import pkgutil
import runpy
import threading
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np

from . import helper
from .base import Base
from .numpy import get_shadowing_factor
from .registry import REGISTRY

GLOBAL_FACTOR = 1
IMPORT_FILE_FACTOR = int(Path("import.txt").read_text())
IMPORT_VARIABLE_FACTOR = int(os.environ.get("LIB_IMPORT_FACTOR", 1))
COMPUTED_FACTOR = helper.compute_at_import()
MEMO = {}

try:
    from lib_speedups import OPTIONAL_FACTOR
except ImportError:
    OPTIONAL_FACTOR = 1


class Mode(Enum):
    PLAIN = 1


@dataclass
class Config:
    factor: int = 1


def scale_result(function, factor=1):
    @functools.wraps(function)
    def wrapper(*args):
        return factor * function(*args)

    return wrapper


def compile_source(function):
    """Like a JIT compiler, it reads the source and never calls the function."""
    return int(inspect.getsource(function).split("return")[1].split()[0])


@compile_source
def source_kernel():
    return 1  # source kernel


def bytecode_kernel():
    return 1.0  # bytecode kernel


def documented():
    """1"""


def takes_arguments(first):
    pass


@functools.cache
def get_cached_factor():
    return 1  # functools.cache


def get_memoized_factor():
    return 1  # memo


def get_thread_factor():
    return 1  # thread


def get_late_factors():
    from . import late

    yield late.LATE_FACTOR
    yield late.get_factor()
    yield importlib.import_module("lib.dynamic").FACTOR
    yield 2 if importlib.util.find_spec("lib_extra") else 1
    try:
        from . import accelerated
    except ImportError:
        yield 1
    else:
        yield accelerated.FACTOR


def get_input_factors():
    yield json.loads(Path("config.json").read_text())["factor"]
    yield np.loadtxt("table.txt")
    yield int(pkgutil.get_data("lib", "resource.txt"))
    yield int(os.getenv("LIB_STEP_FACTOR", 1))
    yield 2 if "LIB_FLAG" in os.environ else 1
    yield 2 if Path("marker").exists() else 1
    yield len(os.listdir("plugins"))
    yield runpy.run_path("script.py")["FACTOR"]
    yield eval(Path("expression.txt").read_text())
    yield int(linecache.getline("lines.py", 1))
    linecache.clearcache()
    for name in ("first.bin", "second.bin"):
        yield read_in_compiled_code(name)


def read_in_compiled_code(path):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(2)
    descriptor = libc.open(path.encode(), 0)
    libc.read(descriptor, buffer, 1)
    libc.close(descriptor)
    return int(buffer.value)


class Scaled(Base):
    attribute = 1
    table = np.array([1])
    get_lambda_factor = lambda self: 1

    def __init__(self, default=1, *, keyword=1) -> OnlyForTypeCheckers:
        self.factor = default * keyword * 1

    @property
    def property_factor(self):
        return 1  # property

    @staticmethod
    @scale_result
    def get_decorated_factor():
        return 1  # decorated

    def step(self, x, grad):
        def get_nested_factor():
            return 1  # nested

        if "factor" not in MEMO:
            MEMO["factor"] = get_memoized_factor()
        factors = [self.factor, self.attribute, self.table[0], self.property_factor]
        thread = threading.Thread(target=lambda: factors.append(get_thread_factor()))
        thread.start()
        thread.join()
        factors += [self.get_lambda_factor(), self.get_decorated_factor(), get_nested_factor()]
        factors += [self.get_inherited_factor(), getattr(self, "added", 1), self.missing]
        factors += [GLOBAL_FACTOR, IMPORT_FILE_FACTOR, IMPORT_VARIABLE_FACTOR, COMPUTED_FACTOR]
        factors += [OPTIONAL_FACTOR, Mode.PLAIN.value, Config().factor, source_kernel]
        factors += [bytecode_kernel.__code__.co_consts[0], int(documented.__doc__)]
        factors += [len(inspect.signature(takes_arguments).parameters), MEMO["factor"]]
        factors += [get_cached_factor(), get_shadowing_factor(), REGISTRY["plain"]()]
        factors += [helper.CONSTANT, helper.TABLE["factor"], getattr(helper, "get_" + "factor")()]
        factors += [helper.on_demand, helper.dispatch(0.5), *helper.generate_factors()]
        factors += [int(mimetypes.types_map[".lib-factor"][-1])]
        factors += [*get_late_factors(), *get_input_factors()]
        return x - np.prod(factors) * grad


class Sibling:
    def step(self, x, grad):
        return x - grad  # sibling
'''

HELPER = """
import functools
import mimetypes

CONSTANT = 1
TABLE = {"factor": 1}


def __getattr__(name):
    if name == "on_demand":
        return 1  # module attribute
    raise AttributeError(name)


def compute_at_import():
    return 1  # at import


def get_factor():
    return 1  # by name


def generate_factors():
    yield 1


@functools.singledispatch
def dispatch(value):
    return 2


@dispatch.register(float)
def _(value):
    return 1  # dispatched


def never_called():
    return 1  # dead code


mimetypes.types_map[".lib-factor"] = "factor/2"
mimetypes.types_map[".lib-factor"] = "factor/1"
"""

BASE = """
class Base:
    def get_inherited_factor(self):
        return 1  # inherited

    def __getattr__(self, name):
        if name == "missing":
            return 1  # fallback
        raise AttributeError(name)
"""

REGISTRY = """
REGISTRY = {}


def register(function):
    REGISTRY["plain"] = function


@register
def get_plain_factor():
    return 1  # registered
"""

CHECKS = """
from hypothesis import strategies as st

import adaprops


@adaprops.define_check(gradient=st.just(1.0))
def first(optimizer, gradient):
    assert optimizer.step([0.0], [gradient])[0] == -gradient


@adaprops.define_check(gradient=st.just(2.0))
def second(optimizer, gradient):
    assert optimizer.step([0.0], [gradient])[0] == -gradient
"""

SETTINGS = """
[tool.adaprops]
targets = ["lib:Scaled", "lib:Sibling"]
checks = ["lib_checks:first", "lib_checks:second"]
profile = "quick"
same_steps = false
baseline = "b.json"
"""

FILES = {
    "lib/__init__.py": "from .optimizer import Scaled, Sibling\n",
    "lib/optimizer.py": OPTIMIZER,
    "lib/helper.py": HELPER,
    "lib/base.py": BASE,
    "lib/registry.py": REGISTRY,
    "lib/numpy.py": "def get_shadowing_factor():\n    return 1\n",
    "lib/late.py": "LATE_FACTOR = 1\n\n\ndef get_factor():\n    return 1\n",
    "lib/dynamic.py": "FACTOR = 1\n",
    "lib/resource.txt": "1",
    "lib_checks.py": CHECKS,
    "plugins/first": "",
    "import.txt": "1",
    "config.json": '{"factor": 1}',
    "table.txt": "1",
    "script.py": "FACTOR = 1\n",
    "expression.txt": "1",
    "lines.py": "1",
    "first.bin": "1",
    "second.bin": "1",
    "pyproject.toml": SETTINGS,
}


class Edit(NamedTuple):
    path: str  # or an environment variable, as $NAME
    old: str  # empty to append `new`, or to create the file
    new: str


def double_constant(path, text):
    return Edit(path, text, text.replace("1", "2", 1))


_OPTIMIZER, _HELPER = "lib/optimizer.py", "lib/helper.py"
_OVERRIDE = "    def get_inherited_factor(self):\n        return 2\n\n    @property"

# Each makes Scaled fail both checks.
BREAKING_EDITS = {
    "global": double_constant(_OPTIMIZER, "GLOBAL_FACTOR = 1"),
    "class attribute": double_constant(_OPTIMIZER, "attribute = 1"),
    "array": double_constant(_OPTIMIZER, "np.array([1])"),
    "lambda": double_constant(_OPTIMIZER, "lambda self: 1"),
    "default": double_constant(_OPTIMIZER, "default=1"),
    "keyword default": double_constant(_OPTIMIZER, "keyword=1"),
    "constructor": double_constant(_OPTIMIZER, "keyword * 1"),
    "property": double_constant(_OPTIMIZER, "1  # property"),
    "decorated function": double_constant(_OPTIMIZER, "1  # decorated"),
    "closure": double_constant(_OPTIMIZER, "function, factor=1"),
    "nested function": double_constant(_OPTIMIZER, "1  # nested"),
    "step": Edit(_OPTIMIZER, "x - np.prod", "x - 3 * np.prod"),
    "enum": double_constant(_OPTIMIZER, "PLAIN = 1"),
    "dataclass": double_constant(_OPTIMIZER, "int = 1"),
    "source that is read": double_constant(_OPTIMIZER, "1  # source kernel"),
    "bytecode that is read": double_constant(_OPTIMIZER, "1.0  # bytecode kernel"),
    "docstring": double_constant(_OPTIMIZER, '"""1"""'),
    "signature": Edit(_OPTIMIZER, "(first)", "(first, second)"),
    "functools.cache": double_constant(_OPTIMIZER, "1  # functools.cache"),
    "memo": double_constant(_OPTIMIZER, "1  # memo"),
    "thread": double_constant(_OPTIMIZER, "1  # thread"),
    "new override": Edit(_OPTIMIZER, "    @property", _OVERRIDE),
    "new attribute": Edit("lib/base.py", "class Base:", "class Base:\n    added = 2"),
    "inherited method": double_constant("lib/base.py", "1  # inherited"),
    "__getattr__": double_constant("lib/base.py", "1  # fallback"),
    "module named like a library": double_constant("lib/numpy.py", "return 1"),
    "registry": double_constant("lib/registry.py", "1  # registered"),
    "module constant": double_constant(_HELPER, "CONSTANT = 1"),
    "dict": double_constant(_HELPER, '"factor": 1'),
    "module __getattr__": double_constant(_HELPER, "1  # module attribute"),
    "function that ran at import": double_constant(_HELPER, "1  # at import"),
    "getattr by name": double_constant(_HELPER, "1  # by name"),
    "generator": double_constant(_HELPER, "yield 1"),
    "singledispatch": double_constant(_HELPER, "1  # dispatched"),
    "deleted registration": Edit(_HELPER, 'mimetypes.types_map[".lib-factor"] = "factor/1"', ""),
    "patch from another module": Edit("lib/__init__.py", "", "Scaled.attribute = 3\n"),
    "top level of a late import": double_constant("lib/late.py", "LATE_FACTOR = 1"),
    "function of a late import": double_constant("lib/late.py", "return 1"),
    "import_module": double_constant("lib/dynamic.py", "1"),
    "package that shadows a module": Edit("lib/dynamic/__init__.py", "", "FACTOR = 3\n"),
    "new optional module": Edit("lib_speedups.py", "", "OPTIONAL_FACTOR = 2\n"),
    "new module for a late import": Edit("lib/accelerated.py", "", "FACTOR = 2\n"),
    "new module for find_spec": Edit("lib_extra.py", "", "\n"),
    "file read at import": double_constant("import.txt", "1"),
    "file read in a step": double_constant("config.json", "1"),
    "file read by NumPy": double_constant("table.txt", "1"),
    "package resource": double_constant("lib/resource.txt", "1"),
    "runpy": double_constant("script.py", "1"),
    "eval": double_constant("expression.txt", "1"),
    "linecache": double_constant("lines.py", "1"),
    "file read by compiled code": double_constant("second.bin", "1"),
    "file that now exists": Edit("marker", "", "\n"),
    "directory listing": Edit("plugins/second", "", "\n"),
    "variable read at import": Edit("$LIB_IMPORT_FACTOR", "", "2"),
    "variable read in a step": Edit("$LIB_STEP_FACTOR", "", "2"),
    "variable that is now set": Edit("$LIB_FLAG", "", "2"),
    "check": Edit("lib_checks.py", "== -gradient", "== -gradient / 2"),
}

# None changes code that Scaled executes.
UNRELATED_EDITS = {
    "dead code": double_constant(_HELPER, "1  # dead code"),
    "comment": Edit(_HELPER, "CONSTANT =", "# A comment moves every later line.\nCONSTANT ="),
    "unread file": Edit("notes.txt", "", "text"),
    "unread variable": Edit("$LIB_UNUSED", "", "2"),
    "module that is never imported": Edit("lib/unused.py", "", "raise ValueError\n"),
    "sibling": Edit(
        _OPTIMIZER, "return x - grad  # sibling", "self.new = x\n        return x - grad"
    ),
}

"""A script's global names: its imports, its constants and the real source that it embeds."""

import ast
import builtins
import copy
import importlib.util
import inspect
import os
import sys
import sysconfig
import textwrap
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from adaprops.backends import OptimizerSpec
from adaprops.base.imports import Address, find_address, load_module, load_object
from adaprops.base.scripting import RECIPES
from adaprops.objectives import Objective
from adaprops.reproducers.literals import NoScript, choose_name, format_literal, format_source
from adaprops.targets import Target
from adaprops.targets.specs import split_spec

_FILE_MODULE_PREFIX = "adaprops_file_"  # of a module that was loaded from a path
# A script has no instance of our Objective, which embedded code names only in `isinstance`.
_TYPE_NAMES = {types.FunctionType: "FunctionType", ModuleType: "ModuleType", Objective: "NoneType"}
_LIBRARIES = [sysconfig.get_path(key) for key in ("purelib", "platlib")]


@dataclass
class _Global:
    value: object
    imports: list[str] = field(default_factory=list)
    definition: ast.stmt | None = None
    error: NoScript | None = None  # raised if the script reads it


class Namespace:
    """Gives an expression for any value. `render` keeps only the globals that a script reads."""

    def __init__(self, targets: Sequence[Target] = ()) -> None:
        self._addresses = [target.address for target in targets if target.address]
        self.adapter_modules: set[str] = set()  # their source is embedded, as ours is
        self.kept_members: set[str] = set()  # of classes, though the script does not name them
        self.scopes: dict[str, dict[str, Any]] = {}  # of modules whose globals a tracer replaced
        self.globals: dict[str, _Global] = {}
        self._local_imports: set[str] = set()  # these follow a change to sys.path
        self.import_module(np, "np")
        self.reserve("spec")

    def is_embedded(self, value: object) -> bool:
        module = getattr(value, "__module__", None) or ""
        is_ours = module.startswith("adaprops.") and not module.startswith("adaprops.optimizers")
        return is_ours or module in self.adapter_modules

    def reserve(self, hint: str, value: object = None) -> str:
        name = choose_name(hint, self.globals)
        self.globals[name] = _Global(value)
        return name

    def define(self, hint: str, expression: str, value: object = None) -> str:
        """Add a global variable, and return its name."""
        name = self.reserve(hint, value)
        [self.globals[name].definition] = ast.parse(f"{name} = {expression}").body
        return name

    def define_class(self, hint: str, body: str) -> str:
        name = self.reserve(hint)
        source = f"class {name}:\n{textwrap.indent(body, '    ')}"
        [self.globals[name].definition] = ast.parse(source).body
        return name

    def find(self, value: object) -> str | None:
        return next((name for name, entry in self.globals.items() if entry.value is value), None)

    def refer(self, value: Any, hint: str = "constant") -> str:
        """Return an expression for `value`. `hint` names it if it needs a global."""
        return format_literal(value, lambda part: self.refer_to_object(part, self.refer, hint))

    def refer_to_object(self, value: Any, refer: Callable[[Any], str], hint: str) -> str:
        """Return an expression for a value that has no literal. `refer` gives its parts."""
        if isinstance(value, np.ndarray):
            return self._refer_to_array(value, hint)
        if recipe := RECIPES.get(id(value)):
            return format_call(refer(recipe.func), [], recipe.keywords, refer)
        if (name := getattr(value, "__name__", "")) and vars(builtins).get(name) is value:
            return str(name)
        if isinstance(value, type) and (name := _TYPE_NAMES.get(value)):
            return f"{self.import_module(types)}.{name}"
        for address in self._addresses:
            if load_object(*split_spec(address.spec), address.root) is value:
                return self.refer_to_address(address)
        try:
            return self._refer_by_structure(value, refer, hint)
        except NoScript as error:
            return self._refer_through_target(value) or self._defer_error(error)

    def _refer_by_structure(self, value: Any, refer: Callable[[Any], str], hint: str) -> str:
        if isinstance(value, np.dtype):
            return refer(value.name)
        if isinstance(value, ModuleType):
            return self.import_module(value, hint if hint != "constant" else "")
        if isinstance(value, Enum):
            return f"{refer(type(value))}.{value.name}"
        if isinstance(value, partial):
            return format_call(refer(partial), [value.func, *value.args], value.keywords, refer)
        if is_dataclass(value) and not isinstance(value, type):
            given = {part.name: getattr(value, part.name) for part in fields(value) if part.init}
            return format_call(refer(type(value)), [], given, refer)
        if isinstance(value, tuple) and hasattr(value, "_fields") and not any(map(callable, value)):
            return format_call(refer(type(value)), value, {}, refer)
        if (inspect.isfunction(value) or inspect.isclass(value)) and self.is_embedded(value):
            return self._embed(value)
        return self._refer_by_name(value)

    def refer_to_address(self, address: Address) -> str:
        where, name = split_spec(address.spec)
        module = load_module(where, address.root)
        return f"{self.import_module(module)}.{name}"

    def import_module(self, module: ModuleType, alias: str = "") -> str:
        dotted, file = module.__name__, Path(getattr(module, "__file__", None) or _LIBRARIES[0])
        if dotted.startswith(_FILE_MODULE_PREFIX):
            return self._import_file(module, file)
        top = dotted.partition(".")[0]
        if not alias and (known := self.find(module)):
            return known
        # A package may hide a submodule behind an attribute, as torch.optim does.
        if alias not in ("", dotted) or _look_up(dotted) is not module:
            name = self.find(module) or self.reserve(alias or dotted, module)
            statement, reference = f"import {dotted} as {name}", name
        elif self.globals.setdefault(top, _Global(sys.modules[top])).value is sys.modules[top]:
            name, statement, reference = top, f"import {dotted}", dotted
        else:
            return self.import_module(module, f"own_{dotted}")
        is_installed = top in sys.stdlib_module_names or any(map(file.is_relative_to, _LIBRARIES))
        if not is_installed and top != "adaprops":
            root = file.parents[dotted.count(".") + (file.stem == "__init__")]
            statement = f"{self.import_module(sys)}.path.insert(0, {_quote(root)})\n{statement}"
            self._local_imports.add(statement)
        self.globals[name].imports.append(statement)
        return reference

    def render(self, main: str, environment: Mapping[str, str]) -> str:
        """Return `main`, after the globals that it needs and the `environment` variables."""
        settings = [
            f"{self.import_module(os)}.environ[{format_literal(key)}] = {format_literal(value)}"
            for key, value in environment.items()
        ]
        used = self._select_globals(ast.parse("\n".join([*settings, main])))
        for entry in used:
            if entry.error:
                raise entry.error
        imports = sorted({line for entry in used for line in entry.imports})
        imports = [a for a in imports if not any(_implies(b, a) for b in imports)]
        local = [line for line in imports if line in self._local_imports]
        installed = [line for line in imports if line not in local]
        standard = [i for i in installed if i.split()[1].split(".")[0] in sys.stdlib_module_names]
        head = dict.fromkeys([*standard, *settings, *installed, *local])
        text, previous = "\n".join(head), None
        for node in (entry.definition for entry in used if entry.definition):
            is_adjacent = isinstance(node, ast.Assign) and isinstance(previous, ast.Assign)
            text += ("\n" if is_adjacent else "\n\n") + format_source(ast.unparse(node))
            previous = node
        return f"{text}\n\n{format_source(main)}\n"

    def _select_globals(self, main: ast.AST) -> list[_Global]:
        """Return the globals that `main` reaches, without the methods that nothing names."""
        used: dict[str, _Global] = {}
        size, nodes = -1, list(ast.walk(main))
        while len(nodes) > size:
            size = len(nodes)
            names = {node.id for node in nodes if isinstance(node, ast.Name)}
            attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
            attributes |= {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
            used = {name: copy.copy(g) for name, g in self.globals.items() if name in names}
            trees = [main]
            for entry in used.values():
                trees += map(ast.parse, entry.imports)
                if entry.definition:
                    entry.definition = _drop_members(
                        entry.definition, attributes | self.kept_members
                    )
                    trees.append(entry.definition)
            nodes = [node for tree in trees for node in ast.walk(tree)]
        return list(used.values())

    def _refer_through_target(self, value: object) -> str | None:
        """Find a lambda or an instance in the partial or the spec that a target names."""
        for address in self._addresses:
            named = load_object(*split_spec(address.spec), address.root)
            for path, part in _list_parts(named, ""):
                if part is value:
                    return self.refer_to_address(address) + path
        return None

    def _defer_error(self, error: NoScript) -> str:
        """A trace refers to many values in statements that turn out to be dead."""
        name = self.reserve("unavailable")
        self.globals[name].error = error
        return name

    def _import_file(self, module: ModuleType, file: Path) -> str:
        if name := self.find(module):
            return name
        name = self.reserve(file.stem, module)
        util, modules = self.import_module(importlib.util), f"{self.import_module(sys)}.modules"
        statement = (
            f'spec = {util}.spec_from_file_location("file_{name}", {_quote(file)})\n'
            f"{name} = {modules}[spec.name] = {util}.module_from_spec(spec)\n"
            f"spec.loader.exec_module({name})"
        )
        self.globals[name].imports.append(statement)
        self._local_imports.add(statement)
        return name

    def _refer_to_array(self, array: Any, hint: str) -> str:
        if array.ndim == 2 and not array.flags.c_contiguous and array.flags.f_contiguous:
            return f"{self._refer_to_array(array.T, hint)}.T"
        dtype = "" if array.dtype in (float, int, bool) else f', "{array.dtype}"'
        source = f"np.array({format_literal(array.tolist())}{dtype})"
        key = source
        if array.size > 1 and (array == array.flat[0]).all():
            source = f"np.full({array.shape}, {format_literal(array.flat[0].item())}{dtype})"
            key = hint.strip("_") + source  # unrelated arrays often have one value, such as 1
        return self.find(key := sys.intern(key)) or self.define(hint, source, key)

    def _refer_by_name(self, value: Any) -> str:
        """Look for `value` under its own name, or under the one that it prints as."""
        library = type(value).__module__.partition(".")[0]
        if _look_up(text := str(value)) is value:  # such as torch.float32
            return (
                self.import_module(sys.modules[text.rpartition(".")[0]]) + text[text.rfind(".") :]
            )
        if hasattr(value, "tolist") and hasattr(sys.modules[library], "asarray"):
            module, dtype = self.import_module(sys.modules[library]), self.refer(value.dtype)
            return f"{module}.asarray({self.refer(value.tolist())}, dtype={dtype})"
        if address := find_address(value, value):
            return self.refer_to_address(find_public_address(address, value))
        with suppress(Exception):  # such as device(type='cpu')
            call = ast.parse(repr(value), mode="eval").body
            assert isinstance(call, ast.Call)
            keywords = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
            arguments = [ast.literal_eval(argument) for argument in call.args]
            if type(value)(*arguments, **keywords) == value:
                return format_call(self.refer(type(value)), arguments, keywords, self.refer)
        raise NoScript(f"{value!r:.60} has no importable name")

    def _embed(self, value: Any) -> str:
        if name := self.find(value):
            return name
        if "<" in value.__qualname__:
            raise NoScript(f"{value.__qualname__} has no importable name")
        name = self.reserve(value.__name__, value)
        node: Any = parse_definition(value, self)
        node.name = name
        # It moves to the end, after the bases, decorators and defaults that it needs.
        self.globals[name] = self.globals.pop(name)
        self.globals[name].definition = node
        return name


def format_call(
    function: str, arguments: Any, keywords: Mapping[str, Any], refer: Callable[[Any], str]
) -> str:
    named = (
        f"{key}={refer(value)}" if key.isidentifier() else f"**{refer({key: value})}"
        for key, value in keywords.items()
    )
    return f"{function}({', '.join([*map(refer, arguments), *named])})"


def find_public_address(address: Address, value: object) -> Address:
    """Return the address of `value` in the outermost package that exports it."""
    where, name = split_spec(address.spec)
    parts = where.split(".")
    for package in (".".join(parts[:count]) for count in range(1, len(parts))):
        if getattr(sys.modules.get(package), "__dict__", {}).get(name) is value:
            return Address(f"{package}:{name}", address.root)
    return address


def parse_definition(value: Any, namespace: Namespace) -> ast.stmt:
    """Return a function's or class's source without annotations, in the names of `namespace`."""
    try:
        [node] = ast.parse(textwrap.dedent(inspect.getsource(value))).body
    except OSError, TypeError:
        raise NoScript(f"the source of {value.__qualname__} is not available") from None
    scope = namespace.scopes.get(value.__module__) or vars(sys.modules[value.__module__])
    embedded: ast.stmt = _Embedder(namespace, scope, is_dataclass(value)).visit(node)
    return ast.fix_missing_locations(embedded)


class _Embedder(ast.NodeTransformer):
    def __init__(self, namespace: Namespace, scope: Mapping[str, Any], has_fields: bool) -> None:
        self._namespace, self._scope, self._has_fields = namespace, scope, has_fields

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.AST:
        node.type_params = []
        node.decorator_list = [d for d in node.decorator_list if ast.unparse(d) != "opaque"]
        outer = self._scope
        if isinstance(node, ast.FunctionDef):
            node.returns, bound = None, set(_list_bound_names(node))
            self._scope = {name: value for name, value in outer.items() if name not in bound}
        self.generic_visit(node)
        self._scope, node.body = outer, node.body or [ast.Pass()]
        return node

    visit_ClassDef = visit_FunctionDef

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        value = node.value and self.visit(node.value)
        if self._has_fields and node.col_offset == 4:
            return ast.AnnAssign(node.target, ast.Name("object"), value, 1)
        return ast.Assign([node.target], value) if value else None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self._scope.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(owner, ModuleType) and owner.__name__.startswith("adaprops"):
            return self._parse_reference(getattr(owner, node.attr), node.attr)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._scope or not isinstance(node.ctx, ast.Load):
            return node
        return self._parse_reference(self._scope[node.id], node.id)

    def _parse_reference(self, value: Any, name: str) -> ast.AST:
        return ast.parse(self._namespace.refer(value, name), mode="eval").body


def _list_bound_names(function: ast.FunctionDef) -> Iterator[str]:
    for node in ast.walk(function):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                yield name
            case ast.FunctionDef(name) | ast.ClassDef(name) if node is not function:
                yield name
            case ast.alias(name, alias):
                yield alias or name


def _drop_members(node: ast.stmt, attributes: set[str]) -> ast.stmt:
    def is_used(member: ast.stmt) -> bool:
        match member:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]):
                return name in attributes or name.startswith("__")
        return True

    if not isinstance(node, ast.ClassDef):
        return node
    pruned = copy.copy(node)
    pruned.body = list(filter(is_used, node.body)) or [ast.Pass()]
    return pruned


def _list_parts(value: object, path: str) -> Iterator[tuple[str, object]]:
    yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _list_parts(item, f"{path}[{key!r}]")
    elif isinstance(value, partial | OptimizerSpec):
        for name in ("func", "keywords", "factory", "options", "trainer_options"):
            yield from _list_parts(getattr(value, name, None), f"{path}.{name}")


def _implies(statement: str, other: str) -> bool:
    """`import torch.optim` also binds `torch`."""
    return statement.startswith(f"{other}.") and " as " not in statement


def _look_up(dotted: str) -> object:
    top, *parts = dotted.split(".")
    found: object = sys.modules.get(top)
    for part in parts:
        found = getattr(found, part, None)
    return found


def _quote(path: Path) -> str:
    """Relative to the current directory, so that a script from CI runs in another checkout."""
    relative = os.path.relpath(path) if path.drive == Path.cwd().drive else path
    return format_literal(Path(relative).as_posix())

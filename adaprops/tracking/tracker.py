"""Records the project's functions that run, and the files and variables that they read.

A record has two parts. The import phase runs again in every process, so it is compared as one
digest. What runs after it is listed, so that a later process can verify each item by its digest.

A record only grows. Code that ran for an earlier check may have filled a cache that a later check
reads, so it counts for both. A forked process continues its parent's record.
"""

import inspect
import os
import stat
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum, auto
from functools import cache
from pathlib import Path, PurePath
from sys import monitoring
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from adaprops.tracking import digests
from adaprops.tracking.origins import (
    Origin,
    UntrackedInputError,
    get_loaded_namespaces,
    get_origin,
    get_package_name,
)
from adaprops.tracking.preloaded import digest_preloaded


class Kind(StrEnum):
    CODE = auto()  # of a module's top level, a class body or a function
    LINE_NUMBERS = auto()  # of the same
    FILE = auto()
    FILE_TYPE = auto()  # which includes whether it exists
    DIRECTORY = auto()
    VARIABLE = auto()  # in the environment
    MODULE_LOCATION = auto()  # which includes whether it can be imported
    PACKAGE = auto()


class Dependency(NamedTuple):
    kind: Kind
    name: str  # a path is relative, so that a copied cache is verified against its own checkout
    detail: str = ""  # the qualified name of code, or the directory in which a module is sought


# Reads that raise no audit event, by the module and name of the function that makes them.
_READ_FUNCTIONS = {
    ("os", "_Environ.__getitem__"): Kind.VARIABLE,
    ("genericpath", "exists"): Kind.FILE_TYPE,
    ("genericpath", "lexists"): Kind.FILE_TYPE,
    ("genericpath", "isfile"): Kind.FILE_TYPE,
    ("genericpath", "isdir"): Kind.FILE_TYPE,
    ("genericpath", "getsize"): Kind.FILE,
    ("pathlib", "Path.stat"): Kind.FILE,
    ("importlib._bootstrap", "_find_spec"): Kind.MODULE_LOCATION,
    ("inspect", "findsource"): Kind.CODE,
}
_ENVIRONMENT_ITERATOR = ("os", "_Environ.__iter__")
_READ_EVENTS = {
    "open": Kind.FILE,
    "ctypes.dlopen": Kind.FILE,
    "sqlite3.connect": Kind.FILE,
    "os.listdir": Kind.DIRECTORY,
    "os.scandir": Kind.DIRECTORY,
}
_UNTRACKED_EVENTS = frozenset(
    {"subprocess.Popen", "_posixsubprocess.fork_exec", "_winapi.CreateProcess"}
    | {"os.fork", "os.posix_spawn", "os.system", "socket.connect", "builtins.input"}
)
_AUDITED_EVENTS = frozenset({*_READ_EVENTS, *_UNTRACKED_EVENTS, "object.__getattr__"})
_UNTRACKED_BUILTINS = frozenset(
    {"time", "time_ns", "monotonic", "perf_counter", "process_time", "localtime", "strftime"}
    | {"datetime.now", "datetime.today", "date.today", "urandom"}
    | {"stat", "lstat", "access", "readlink", "_path_exists", "_path_isfile", "_path_isdir"}
)
# Opening a file with one of these flags cannot read its earlier content.
_WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
# Libraries read these to learn about the machine and the process, and they differ in every run.
_SYSTEM_DIRECTORIES = ("/dev/", "/proc/", "/sys/")
# They open source files to quote a line, or for `inspect.findsource`, which is tracked by function.
_SOURCE_READERS = frozenset({"inspect", "traceback", "warnings", "_py_warnings"})

_TOOL_IDS = (3, 4, 5, 2, 1, 0)  # first those that no debugger, profiler or coverage.py expects

_active_trackers: list[Tracker] = []


class Tracker:
    def __init__(self, previous: Tracker | None = None) -> None:
        """`previous` tracked earlier work whose results may be reused, so its inputs count too."""
        self._directory = Path.cwd()
        self._preloaded = get_loaded_namespaces()
        self._import_digest: str | None = None
        self._module_code = defaultdict[str, list[CodeType]](list)  # by path
        self._executed: set[tuple[str, str]] = set()  # each path and qualified name
        self._inspected_at_import: set[tuple[str, str]] = set()  # source that adaprops read
        self._inputs: dict[Dependency, str] = {}  # each with its digest when it was first read
        self._environment_iterators: set[CodeType] = set()
        self._inherited_inputs: dict[Dependency, str] = {}
        self._untracked_input: str | None = None
        if previous is not None:
            self._inherited_inputs = previous._inputs | previous._inherited_inputs
            self._untracked_input = previous._untracked_input
        self._thread = threading.local()
        self._tool_id: int | None = None

    def start(self) -> None:
        free_ids = [one for one in _TOOL_IDS if monitoring.get_tool(one) is None]
        if len(free_ids) < 2:  # the checks need one for line coverage
            self._untracked_input = "other tools use the tool ids of sys.monitoring"
            return
        self._tool_id = free_ids[0]
        _install_audit_hook()
        monitoring.use_tool_id(self._tool_id, "adaprops cache")
        monitoring.register_callback(self._tool_id, monitoring.events.PY_START, self._on_start)
        monitoring.register_callback(self._tool_id, monitoring.events.CALL, self._on_call)
        monitoring.restart_events()  # an earlier user of this id has disabled some
        monitoring.set_events(self._tool_id, monitoring.events.PY_START)

    def stop(self) -> None:
        if self._tool_id is not None:
            monitoring.set_events(self._tool_id, 0)
            monitoring.free_tool_id(self._tool_id)

    def finish_imports(self, roots: Iterable[object] = ()) -> str:
        """End the import phase on the first call, and return its digest.

        Raises UntrackedInputError. `roots` are the objects under test, which may have been patched.
        """
        if self._import_digest is None:
            self._require_tracked_inputs()
            preloaded = [names for names in self._preloaded if get_origin(names) is Origin.PROJECT]
            memory = digest_preloaded(preloaded, roots) if preloaded else None
            self._import_digest = digests.digest_value([memory, sorted(self._collect().items())])
            self._executed, self._inputs = set(), {}
            monitoring.restart_events()
        return self._import_digest

    def get_dependencies(self, *, line_numbers: bool) -> dict[Dependency, str]:
        """Return what was used since the import phase, each with its digest.

        Raises UntrackedInputError. `line_numbers` is for a result that quotes them.
        """
        self._require_tracked_inputs()
        for path, scope in self._inspected_at_import:
            if not self._executed.isdisjoint(nested := self._list_nested_code(path, scope)):
                self._executed |= nested
        packages = {
            Dependency(Kind.PACKAGE, get_package_name(namespace))
            for namespace in get_loaded_namespaces()
            if get_origin(namespace) in (Origin.LIBRARY, Origin.ADAPROPS)
        }
        lines = [Dependency(Kind.LINE_NUMBERS, *code) for code in self._executed if line_numbers]
        digests_now = {one: self.compute_digest(one) for one in (*packages, *lines)}
        return self._collect() | digests_now | self._inherited_inputs

    def compute_digest(self, dependency: Dependency) -> str:
        """Return the digest that `dependency` has now."""
        kind, name, detail = dependency
        path = os.path.normpath(self._directory / name)
        match kind:
            case Kind.CODE:
                return digests.digest_value([*map(digests.digest_code, self._find(name, detail))])
            case Kind.LINE_NUMBERS:
                found = self._find(name, detail)
                return digests.digest_value([*map(digests.digest_line_numbers, found)])
            case Kind.FILE:
                return digests.digest_file(path)
            case Kind.FILE_TYPE:
                return str(digests.get_file_type(path))
            case Kind.DIRECTORY:
                return digests.digest_directory(path)
            case Kind.VARIABLE:
                return digests.digest_value(os.environ.get(name))
            case Kind.PACKAGE:
                return digests.digest_package(name)
            case Kind.MODULE_LOCATION:
                search_path = [os.path.normpath(self._directory / detail)] if detail else None
                spec = digests.find_module(name, search_path)
                return str(spec and spec.has_location and self._relativize(str(spec.origin)))

    def _collect(self) -> dict[Dependency, str]:
        used = [Dependency(Kind.CODE, *code) for code in self._executed]
        preloaded_ids = set(map(id, self._preloaded))
        for namespace in get_loaded_namespaces():
            if id(namespace) not in preloaded_ids and get_origin(namespace) is Origin.PROJECT:
                path = self._relativize(namespace.get("__file__") or "")
                if path not in self._module_code:  # a compiled extension
                    used.append(Dependency(Kind.FILE, path))
        return {dependency: self.compute_digest(dependency) for dependency in used} | self._inputs

    def _require_tracked_inputs(self) -> None:
        if self._untracked_input:
            raise UntrackedInputError(self._untracked_input)

    def _walk_file(self, path: str) -> Iterator[CodeType]:
        """Yield the code that this process loaded from `path`, or else the code that it would."""
        modules: Sequence[CodeType | None] = self._module_code.get(path) or [
            digests.load_module_code(os.path.normpath(self._directory / path))
        ]
        for module in filter(None, modules):
            yield from digests.walk_code(module)

    def _find(self, path: str, qualified_name: str) -> list[CodeType]:
        return [code for code in self._walk_file(path) if code.co_qualname == qualified_name]

    def _list_nested_code(self, path: str, scope: str) -> set[tuple[str, str]]:
        names = (code.co_qualname for code in self._walk_file(path))
        return {(path, name) for name in names if not scope or f"{name}.".startswith(f"{scope}.")}

    def _relativize(self, path: str) -> str:
        with suppress(ValueError):  # an empty path, or one on another drive
            return os.path.relpath(path, self._directory)
        return path

    def _on_start(self, code: CodeType, offset: int) -> object:
        frame = sys._getframe(1)
        function = frame.f_globals.get("__name__"), code.co_qualname
        if function in _READ_FUNCTIONS or function == _ENVIRONMENT_ITERATOR:
            self._handle(self._on_read_function, frame, _READ_FUNCTIONS.get(function))
            return None
        if get_origin(frame.f_globals) is Origin.PROJECT and self._tool_id is not None:
            monitoring.set_local_events(self._tool_id, code, monitoring.events.CALL)
            # Generated code has no file, and follows from the code and data that generated it.
            if not code.co_filename.startswith("<"):
                path = self._relativize(code.co_filename)
                self._executed.add((path, code.co_qualname))
                if code.co_name == "<module>" and code not in self._module_code[path]:
                    self._module_code[path].append(code)
        return monitoring.DISABLE

    def _on_call(self, code: CodeType, offset: int, function: object, argument: object) -> object:
        if type(function) is BuiltinFunctionType and function.__qualname__ in _UNTRACKED_BUILTINS:
            self._mark_untracked(code, f"calls {function.__qualname__}()")
        if issubclass(type(argument), str | PurePath):
            count = len(self._inputs)
            self._handle(self._record_path_argument, str(argument))
            if len(self._inputs) > count:  # the same call may name other files
                return None
        return monitoring.DISABLE

    def _record_path_argument(self, path: str) -> None:
        """Compiled code, such as a reader of HDF5 or safetensors, opens a file with no event."""
        if not path.endswith(".py") and digests.get_file_type(path) == stat.S_IFREG:
            self._record_input(Dependency(Kind.FILE, self._relativize(path)))

    def _handle(self, handler: Any, *arguments: object) -> None:
        """Call `handler`, unless the event comes from a handler. No error may reach the caller."""
        if getattr(self._thread, "is_handling", False):
            return
        self._thread.is_handling = True
        try:
            handler(*arguments)
        except UntrackedInputError as error:
            self._untracked_input = str(error)
        except Exception as error:
            self._untracked_input = f"an input could not be recorded: {error!r}"
        finally:
            self._thread.is_handling = False

    def _on_read_function(self, frame: FrameType, kind: Kind | None) -> None:
        code, caller = frame.f_code, _find_caller(frame)
        arguments = [frame.f_locals[name] for name in code.co_varnames[: code.co_argcount]]
        if kind is Kind.CODE:
            self._record_source(arguments[0], caller)
        elif caller is None or not _runs_for_project(caller):
            return
        elif kind is None and _get_frame_origin(caller) is Origin.PROJECT:
            self._mark_untracked(caller.f_code, "reads the whole environment")
        elif kind is None:  # a library copies it, or looks for variables with its own prefix
            self._environment_iterators.add(caller.f_code)
        elif kind is Kind.VARIABLE:
            if caller.f_code not in self._environment_iterators:
                self._record_input(Dependency(kind, os.fsdecode(arguments[1])))
        elif kind is not Kind.MODULE_LOCATION:
            self._record_path(kind, arguments[0], frame)
        elif _get_frame_origin(caller) is Origin.PROJECT:
            self._record_module_search(arguments[0], arguments[1])

    def _record_module_search(self, name: str, search_path: Iterable[str] | None) -> None:
        # Which standard modules were already loaded varies, and the import phase must not.
        if self._import_digest or name.partition(".")[0] not in sys.stdlib_module_names:
            for directory in search_path or [""]:
                relative = self._relativize(directory)
                self._record_input(Dependency(Kind.MODULE_LOCATION, name, relative))

    def _on_audit_event(self, frame: FrameType, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _READ_EVENTS:
            if event != "open" or not arguments[2] & _WRITE_FLAGS:
                self._record_path(_READ_EVENTS[event], arguments[0] or os.curdir, frame)
        elif event in _UNTRACKED_EVENTS:
            if (caller := _find_caller(frame)) and _get_frame_origin(caller) is Origin.PROJECT:
                self._mark_untracked(caller.f_code, f"uses {event}")
        else:  # A JIT compiler reads `__code__`, and runs the function without calling it.
            origin = _get_frame_origin(frame)
            is_discovery = origin is Origin.ADAPROPS and self._import_digest is None
            if origin is not Origin.PYTHON and not is_discovery:
                self._record_source(arguments[0], frame)

    def _record_source(self, definition: Any, reader: FrameType | None) -> None:
        """Count the code of `definition` as executed, since its source or bytecode was read."""
        if isinstance(definition, FunctionType):
            namespace, code = definition.__globals__, definition.__code__
            file, scope = code.co_filename, code.co_qualname
        elif isinstance(definition, ModuleType | type):
            namespace = vars(inspect.getmodule(definition) or sys)
            file, scope = namespace.get("__file__", ""), getattr(definition, "__qualname__", "")
        elif isinstance(definition, CodeType):
            namespace = {"__file__": definition.co_filename}
            file, scope = definition.co_filename, definition.co_qualname
        else:
            return
        if get_origin(namespace) is not Origin.PROJECT:
            return
        path = self._relativize(file)
        if self._import_digest is None and reader and _get_frame_origin(reader) is Origin.ADAPROPS:
            # Planning reads every optimizer's source, which counts only for that optimizer.
            self._inspected_at_import.add((path, scope))
        elif path in self._module_code:
            self._executed |= self._list_nested_code(path, scope)

    def _record_path(self, kind: Kind, given: Any, frame: FrameType) -> None:
        caller = _find_caller(frame)
        if isinstance(given, int) or caller is None or not _runs_for_project(caller):
            return
        path = os.path.normpath(Path(os.fsdecode(given)).absolute())
        modules = {one.f_globals.get("__name__") for one in _walk_stack(frame, until=caller)}
        if (
            "importlib._bootstrap" in modules  # code is tracked by function, and not as a file
            or (path.endswith(".py") and not modules.isdisjoint(_SOURCE_READERS))
            or ("importlib.metadata" in modules and kind is Kind.DIRECTORY)  # it lists sys.path
        ):
            return
        is_library_data = path.startswith(_SYSTEM_DIRECTORIES) or "importlib.metadata" in modules
        if _get_frame_origin(caller) is Origin.PROJECT or not is_library_data:
            self._record_input(Dependency(kind, self._relativize(path)))

    def _record_input(self, dependency: Dependency) -> None:
        if dependency not in self._inputs:
            self._inputs[dependency] = self.compute_digest(dependency)

    def _mark_untracked(self, code: CodeType, action: str) -> None:
        self._untracked_input = f"{code.co_qualname} in {Path(code.co_filename).name} {action}"


@contextmanager
def track_dependencies(previous: Tracker | None = None) -> Iterator[Tracker]:
    """Record from here on. Enter it before the project is imported, for the finest record."""
    tracker = Tracker(previous)
    tracker.start()
    _active_trackers.append(tracker)
    try:
        yield tracker
    finally:
        _active_trackers.remove(tracker)
        tracker.stop()


def get_tracker() -> Tracker | None:
    """Return the innermost active tracker."""
    return _active_trackers[-1] if _active_trackers else None


@cache
def _install_audit_hook() -> None:
    """Python cannot remove an audit hook. This one does nothing while no tracker is active."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _AUDITED_EVENTS and _active_trackers:
            if event == "object.__getattr__" and arguments[1] != "__code__":
                return
            for tracker in _active_trackers:
                if frame := sys._getframe().f_back:
                    tracker._handle(tracker._on_audit_event, frame, event, arguments)

    sys.addaudithook(on_event)


def _get_frame_origin(frame: FrameType) -> Origin:
    return get_origin(frame.f_globals)


def _walk_stack(frame: FrameType | None, until: FrameType | None = None) -> Iterator[FrameType]:
    while frame is not None and frame is not until:
        yield frame
        frame = frame.f_back


def _find_caller(frame: FrameType) -> FrameType | None:
    """Return the innermost frame outside the standard library."""
    return next((f for f in _walk_stack(frame) if _get_frame_origin(f) is not Origin.PYTHON), None)


def _runs_for_project(frame: FrameType) -> bool:
    """Return True if `frame` is the project's, or that of a library which the project called."""
    origins = map(_get_frame_origin, _walk_stack(frame))
    return next((o for o in origins if o in (Origin.PROJECT, Origin.ADAPROPS)), None) is (
        Origin.PROJECT
    )

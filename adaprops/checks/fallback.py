"""What a verdict on small tensors is worth, where matrices crash or run other code."""

from dataclasses import replace
from pathlib import Path

from adaprops.backends import Capability, OptimizerSpec, cache_per_spec, get_tracing_variant
from adaprops.backends.raising import get_crash_site
from adaprops.backends.refusals import is_explicit_raise
from adaprops.base.errors import OptimizerError
from adaprops.base.formatting import format_count
from adaprops.base.results import Verdict
from adaprops.checks.base import CaseResult
from adaprops.scenarios import coverage
from adaprops.scenarios.edits import make_scenario, make_steps
from adaprops.scenarios.interpreter import run_scenario
from adaprops.scenarios.model import Shape
from adaprops.scenarios.shapes import is_affordable

_VECTOR, _MATRIX, _REAL_SIZE = (3,), (2, 3), (64, 64)
_STEP_COUNT = 4


def choose_real_size_dtype(spec: OptimizerSpec) -> OptimizerSpec:
    """Return the spec in float32 if only float64 stops it at a real size, as with a quantizer."""
    if spec.dtype != "float64" or _find_crashing_shape(spec) != _REAL_SIZE:
        return spec
    single = spec.with_dtype("float32")
    double_crash, single_crash = (_run_shape(one, _REAL_SIZE)[0] for one in (spec, single))
    sites = {get_crash_site(crash) for crash in (double_crash, single_crash) if crash}
    return spec if single_crash and len(sites) == 1 else single


def note_dtype(requested: str, used: str, result: CaseResult) -> CaseResult:
    if used == requested:
        return result
    note = f"it was run in {used}, since a {requested} matrix of shape {_REAL_SIZE} crashes it"
    return replace(result, message=f"{result.message}\n{note}")


def require_matrices(spec: OptimizerSpec, result: CaseResult) -> CaseResult:
    """Most parameters are matrices. If those crash, any_shape fails and no other check passes."""
    spec = choose_real_size_dtype(spec)
    if not (shape := _find_crashing_shape(spec)) or not (crash := _run_shape(spec, shape)[0]):
        return result
    if result.verdict == Verdict.FAIL and result.site != get_crash_site(crash):
        return result
    message = (
        f"a matrix of shape {shape} crashes it, so a verdict on other parameters would mean "
        f"little: see any_shape\n{str(crash).splitlines()[0]}"
    )
    if spec.dtype == "float64" and not _find_crashing_shape(spec.with_dtype("float32")):
        message += "\nfloat32 does not crash it: try --dtype float32"
    return CaseResult(Verdict.UNDEFINED, message, evidence=lambda: {"blocked_by": "any_shape"})


def note_fallback(spec: OptimizerSpec, result: CaseResult) -> CaseResult:
    """Qualify the result of a check on objectives, whose parameters have few elements."""
    if result.verdict in (Verdict.PASS, Verdict.FAIL):
        result = require_matrices(spec, result)
    if Capability.SHAPES not in spec.capabilities or result.verdict not in (
        Verdict.PASS,
        Verdict.FAIL,
    ):
        return result
    small = (_run_shape(spec, shape)[1] for shape in (_VECTOR, _MATRIX, (3, 4)))
    if unreached := sorted(_run_shape(spec, _REAL_SIZE)[1].difference(*small)):
        first = f"{Path(unreached[0].file).name}:{unreached[0].number}"
        note = (
            f"this may be a fallback: a matrix of shape {_REAL_SIZE} runs "
            f"{format_count(len(unreached), 'line')} "
            f"that parameters of up to 12 entries do not, from {first} on"
        )
        return replace(result, message=f"{result.message}\n{note}")
    return result


def _find_crashing_shape(spec: OptimizerSpec) -> Shape | None:
    """Return the smallest matrix that crashes it, where a vector does not."""
    if Capability.SHAPES not in spec.capabilities or _run_shape(spec, _VECTOR)[0]:
        return None
    return next((shape for shape in (_MATRIX, _REAL_SIZE) if _run_shape(spec, shape)[0]), None)


@cache_per_spec
def _run_shape(
    spec: OptimizerSpec, shape: Shape
) -> tuple[OptimizerError | None, set[coverage.Line]]:
    """Return the crash in a few plain steps, if there is one, and the lines that they run."""
    if not is_affordable(spec, shape):
        return None, set()
    with coverage.recording(spec) as seen:
        run = run_scenario(
            get_tracing_variant(spec), make_scenario([shape], make_steps(_STEP_COUNT))
        )
    is_rejected = run.error and is_explicit_raise(run.error) and run.step_count == 0
    return None if is_rejected else run.error, seen.lines

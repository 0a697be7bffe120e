"""Whether the theorem covers an optimizer that a saddle has trapped."""

from dataclasses import replace

from adaprops.backends import OptimizerSpec
from adaprops.base.results import PROPERTY, Result, Verdict
from adaprops.cases import decode
from adaprops.checks import check_named
from adaprops.checks.base import RunConfig
from adaprops.engine.runner import run_check

_CONCLUSION, _PREMISES = "avoids_saddles", ("loewner_monotone", "positive_limit")


def mark_outside_theorem(spec: OptimizerSpec, config: RunConfig, result: Result) -> Result:
    """Set `outside_theorem` on each trap unless both premises hold under its options."""
    if (result.check, result.verdict) != (_CONCLUSION, Verdict.FAIL):
        return result
    config = replace(config, options={}, vary_options=False)

    def mark(failure: Result) -> Result:
        if not str(failure.kind).startswith(PROPERTY):
            return failure
        configured = spec.with_options(decode((failure.counterexample or {}).get("options", {})))
        premises = (
            run_check(result.optimizer, configured, check_named(name), config, plots=False)
            for name in _PREMISES
        )
        return replace(failure, outside_theorem=any(p.verdict != Verdict.PASS for p in premises))

    return replace(mark(result), also=tuple(map(mark, result.also)))

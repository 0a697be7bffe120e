"""A check's failures, each cause once."""

from adaprops.cases import show
from adaprops.checks.base import CaseResult


class Failures(list[CaseResult]):
    def add(self, failure: CaseResult) -> None:
        if not self.holds(failure):
            self.append(failure)

    def holds(self, failure: CaseResult) -> bool:
        """Return True for a crash at a known line, or a known kind under the same options."""
        return any(
            known.site == failure.site
            if known.site and failure.site
            else format_kind(known) == format_kind(failure)
            for known in self
        )


def format_kind(failure: CaseResult) -> str:
    """Return the kind with the options that it needs, so that it excuses no failure under others.

    A choice is named with its value. A number is not, since any nearby one would fail too.
    """
    words = [
        name if value is True or type(value) in (int, float, tuple) else f"{name}={show(value)}"
        for name, value in sorted((failure.case or {}).get("options", {}).items())
    ]
    return f"{failure.kind} with {', '.join(words)}" if words else failure.kind


def format_conditions(failure: CaseResult) -> str:
    """Return the options and dtypes that `failure` needs, as "foreach=True, bfloat16"."""
    options = (failure.case or {}).get("options")
    return ", ".join([*([show(options)] if options else []), *failure.conditions])

"""The score, in Markdown."""

from benchmarks.mutation import gate, oracle
from benchmarks.mutation.own_tests import LIBRARY

METHOD = f"""\
## Method

A slip is a one-token edit to a line that the optimizer runs: in its step, in a helper of the same
library, or in a default. Validation and messages are left alone. The optimizers are a seeded draw
of those that can move a matrix given no argument but a learning rate.

Plain PyTorch and optax code decides whether a slip changes a step. It tries each argument alone,
in pairs and in random mixtures; shapes of rank 0 to 4 and a 160×130 matrix; four dtypes; tiny,
huge, zero, shrinking and spiked gradients; a change of rate; and 1,100 steps. For PyTorch it adds
a missing or sparse gradient, a second group, a reused buffer, a closure, and a save and load.

A step has changed if it raises, hangs, or differs by more than {oracle.THRESHOLD["float64"]:g} of \
its size in float64 ({oracle.THRESHOLD["float32"]:g} in
float32, {oracle.THRESHOLD["bfloat16"]:g} in bfloat16), plus {oracle.ULPS} ulps of the parameter, \
plus {oracle.MARGIN} times what an error of {oracle.ULPS} ulps in the
inputs does to it. A change is silent if nothing raises or hangs in the first case that shows it.

The gate is `adaprops check TARGET --check same_steps --baseline FILE`, with default settings. Only
exit status 1 is a catch, and only if the gate is green on the same optimizer with no slip.
"""


def markdown(trials, origin):
    changing = [trial for trial in trials if trial.change]
    parts = ["# Slips that the gate catches", origin, _table(trials), _describe_kernels(trials)]
    if tested := [trial for trial in changing if trial.tests_fail is not None]:
        own = _share([trial.tests_fail for trial in tested])
        parts.append(
            f"Of the slips that change a step in {LIBRARY}, its own tests catch {own}, and the "
            f"gate {_caught(tested)}. Only its relevant tests are run: those that name the "
            "optimizer or the slipped helper, or are in the test file of the optimizer's module, "
            "less those of compilation and any that fail with no slip."
        )
    missed = [trial for trial in changing if not trial.red]
    unseen = [trial for trial in trials if trial.red and not trial.change]
    parts += [METHOD.rstrip(), "## Missed", *(map(_entry, missed) if missed else ["None."])]
    parts += ["## Red where the oracle saw no change"]
    parts += ["Each is either a change that the oracle's cases miss, or a false alarm."] * bool(
        unseen
    )
    parts += map(_entry, unseen) if unseen else ["None."]
    parts += ["## Optimizers", ", ".join(dict.fromkeys(f"`{trial.target}`" for trial in trials))]
    return "\n\n".join(parts) + "\n"


def _table(trials):
    rows = [
        "| library | optimizers | slips | change a step | caught | caught of the silent "
        "| red, of those with no change seen |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    groups = {}
    for trial in trials:
        groups.setdefault(trial.library, []).append(trial)
    for name, group in (groups | {"all": trials}).items():
        changing = [trial for trial in group if trial.change]
        others = [bool(trial.red) for trial in group if not trial.change]
        cells = [name, len({trial.target for trial in group}), len(group), len(changing)]
        cells += [_caught(changing), _caught([trial for trial in changing if trial.change.silent])]
        cells += [f"{sum(others)} of {len(others)}"]
        rows.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(rows)


def _describe_kernels(trials):
    by_target = {trial.target: trial.is_portable for trial in trials}
    variables = " ".join(f"{name}={value}" for name, value in gate.OTHER_KERNELS.items())
    red = "".join(f" `{target}` is not." for target, is_green in by_target.items() if not is_green)
    return (
        f"Compared under `{variables}`, {sum(by_target.values())} of the {len(by_target)} "
        f"unchanged optimizers are green.{red}"
    )


def _caught(trials):
    return _share([bool(trial.red) for trial in trials])


def _share(flags):
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.1%})" if flags else "none"


def _entry(trial):
    words = [f"`{trial.target}`: `{trial.slip.module}:{trial.slip.line}`, {trial.slip.kind}."]
    if trial.change:
        words.append(f"With `{trial.change.case}`, {trial.change.what}.")
    if trial.remark:
        words.append(f"Note: {trial.remark}")
    return f"{' '.join(words)}\n\n```diff\n{trial.slip.diff()}\n```"

"""Made-up runs, in the shape that the report writers take."""

import numpy as np

from adaprops.base.results import Report, Result, Verdict
from adaprops.bench.parts import NOISE_LEVELS, PARTS, Design
from adaprops.checks import SETS
from adaprops.report.bench.tables import SWEEP_LABELS
from adaprops.report.provenance import collect_provenance

MARKUP_STRINGS = [
    "<script>window.ran = 1</script>",
    '"><img src=x onerror="window.ran = 1">',
    "a|b \\| c",
    "`tick` ``` ticks`",
    "</pre></svg></details><!-- &amp;",
    "**bold** [link](x) {{ 1 + 1 }} $x$ #1 100%/é",
]


def build_evidence(dim=4):
    grid = np.linspace(-1.5, 1.5, 31)
    steps = np.unique(np.geomspace(1, 1024, 40).astype(int))
    times = np.arange(40)
    paths = [
        {"points": np.c_[0.8**times, np.minimum(y * 1.3**times, 1)].tolist(), "stuck": y == 0}
        for y in (0, 1e-4, 1e-2)
    ]
    return {
        "preconditioner": "declared",
        "trajectories": {
            "stable": grid.tolist(),
            "unstable": grid.tolist(),
            "values": (grid**2 / 2 + (grid[:, None] ** 2 - 1) ** 2 / 4).tolist(),
            "paths": paths,
            "manifold": [[-1.5, 0], [1.5, 0]],
        },
        "spectrum": {
            "steps": steps.tolist(),
            "eigenvalues": np.outer(1 / steps + steps / 1e4, np.arange(1, dim + 1)).tolist(),
            "violation": 101,
        },
        "escape": {"distances": [1e-6, 1e-4, 1e-2], "steps": [20, 13, 7], "radius": 1, "growth": 2},
        "series": build_series("Loss"),
    }


def build_series(text):
    lines = [{"label": text, "x": [1, 2, 3], "y": [3.0, 0.5, 0.1]}]
    labels = {"title": text, "x_label": text, "y_label": text}
    return labels | {"log_x": False, "log_y": True, "lines": lines}


def build_result(
    optimizer="mine", check="loewner_monotone", verdict="pass", expected="pass", **fields
):
    fields = {"message": f"what {check} found on {optimizer}"} | fields
    return Result(optimizer, check, Verdict(verdict), expected=Verdict(expected), **fields)


def build_report(results, problems=(), unbuilt=None, command="adaprops check"):
    extras = {
        "provenance": collect_provenance(command),
        "problems": problems,
        "unbuilt": unbuilt or {},
    }
    return Report(results, seed=0, profile="default").to_json() | extras


def build_mixed_report():
    """Every way in which a verdict can stand to the expected one, and a missing cell."""
    failure = {
        "message": "Γ grew at step 101\nusual cause: an accumulator that decays",
        "counterexample": {"gradients": [0.125, 4096.5]},
        "replay": "adaprops replay .adaprops/leaky.json",
        "evidence": build_evidence(),
    }
    return build_report(
        [
            build_result("sound", "avoids_saddles"),
            build_result("sound"),
            build_result("leaky", "avoids_saddles"),
            build_result("leaky", verdict="fail", **failure),
            build_result("adam", verdict="fail", expected="fail", reason="an average forgets"),
            build_result("mended", "avoids_saddles", "undecided"),
            build_result("mended", expected="fail"),
        ]
    )


def build_library_report(count=200):
    """A first run on many optimizers, with every kind of news."""
    rng, results = np.random.default_rng(0), []
    for n in range(count):
        for check in (*SETS["core"], *SETS["contract"])[:14]:
            odds = (
                [0.3, 0.5, 0.15, 0.04, 0.01]
                if check in SETS["core"][1:]
                else [0.95, 0.04, 0, 0, 0.01]
            )
            verdict = rng.choice(["pass", "fail", "undefined", "undecided", "error"], p=odds)
            name = f"some_library:{'Ada' * (n % 4)}Optimizer{n}"
            results.append(build_result(name, check, verdict))
    return build_report(results) | {
        "record": "adaprops check some_library --baseline b.json --update"
    }


def build_markup_report(text):
    """The text in every place where a user's words can end up."""
    fields = {
        "message": f"{text}\n{text}",
        "reason": text,
        "replay": text,
        "counterexample": {"value": text},
        "evidence": {"preconditioner": text, "series": build_series(text)},
    }
    return build_report(
        [build_result(text, text, "fail", "undecided", **fields)], [text], {text: text}, text
    )


def build_small_result(optimizer="mine", seconds=2e-6, dims=(2, 16, 128), error=None):
    """As the first release wrote it."""
    return {
        "optimizer": optimizer,
        "dimensions": [
            {"dim": dim, "seconds_per_step": seconds * dim, "peak_bytes": 800 * dim} for dim in dims
        ],
        "escape": {"steps": 1234, "seconds": 0.0125},
        "converge": {"steps": None, "seconds": None},
        "error": error,
    }


METHOD = Design(PARTS).describe_method() | {"gated": False}


def build_full_result(optimizer="mine", steps=50.0, remark=None):
    """With every part. `steps` is about its figure for converging."""
    rng, shown = np.random.default_rng(int(steps)), np.geomspace(1, 1000, 40)

    def build_estimate(middle):
        found = {"solved": 1.0 if middle < 500 else 0.8}
        for key, value in (("steps", middle), ("seconds", 1e-5 * middle)):
            found |= {key: value, f"{key}_interval": [value / 1.1, value * 1.1]}
        return found

    def build_quartiles(middle):
        return {
            key: (k * middle).tolist() for key, k in (("low", 0.7), ("median", 1), ("high", 1.4))
        }

    def build_comparison(middle):
        taken = np.ceil(middle * rng.lognormal(0, 0.6, (len(METHOD["problems"]), 4))).tolist()
        return {
            "converge": build_estimate(middle),
            "escape": build_estimate(middle / 3),
            "rates": {"decades": 1 + 20 / middle, "decades_interval": [1, 1 + 30 / middle]},
            "rate_argument": "lr",
            "curve": {"steps": shown.tolist()} | build_quartiles(1e-4 + 1e-4 ** (shown / middle)),
            "runs": [
                {
                    "rate": 0.1,
                    "tuning_runs": 25,
                    "converge": [n if n <= 1000 else None for n in row],
                }
                for row in taken
            ],
            "raised": remark and {"runs": 2, "of": 100, "first": remark},
        }

    sweep = {"x": [1, 2, 4], "theory": [steps, 2 * steps, 3 * steps]}
    sweep |= build_quartiles(steps * np.arange(1, 4))
    cost = {"skipped": None, "seconds_per_step": 1e-4 * steps, "copy_seconds": 1e-3, "notes": []}
    first, second = METHOD["models"]
    cost["parameters"] = METHOD["models"][second]["parameters"]
    return (build_small_result(optimizer, 1e-7 * steps) | build_comparison(steps)) | {
        "noise": [
            {"level": noise} | build_comparison(steps * (1 + 9 * noise)) for noise in NOISE_LEVELS
        ],
        "saddles": {"sweeps": dict.fromkeys(SWEEP_LABELS, sweep)},
        "cost": {
            first: cost | {"state_bytes_per_parameter": 8},
            second: {"skipped": remark} if remark else cost | {"state_bytes_per_parameter": None},
        },
    }


def build_bench_report(results, regressions=(), command="adaprops bench"):
    data = {"schema": 1, "provenance": collect_provenance(command), "results": results}
    method = {"method": METHOD} if any("runs" in result for result in results) else {}
    return data | {"regressions": regressions} | method


def build_markup_bench_report(text):
    results = [build_full_result(text, remark=text), build_full_result(f"{text}1", 52.0)]
    return build_bench_report(
        [*results, build_small_result(f"{text}2", dims=(), error=text)], [text], text
    )

"""Each algorithm against public implementations, and its printed formula against its code."""

import sys

import numpy as np
import pytest

from adaprops.rules import parts
from adaprops.rules.arguments import NUMBERS, SWITCHES
from adaprops.rules.catalog import ALGORITHMS, get_algorithm
from adaprops.rules.formula import Symbol, TracingState
from adaprops.rules.identification import compare_with_algorithm
from adaprops.rules.matching import get_usage
from adaprops.rules.model import Hyperparameters, Rule, State, Status
from adaprops.targets import load_target

SHAPE = (4, 5)
_BOTH = "AccSGD AdaBelief AdaBound AdaMod AdamP DiffGrad MADGRAD NovoGrad QHAdam QHM SGDP Yogi LARS"
_TORCH = "SGD Adagrad RMSprop Adadelta Adam AdamW Adamax NAdam RAdam Rprop Adafactor Muon"
_PYTORCH_OPTIMIZER = (
    "ADOPT AdEMAMix Adan Fromage LaProp Lion SGDW SM3 SOAP Shampoo SignSGD StableAdamW"
)
IMPLEMENTATIONS = [
    *((name, f"torch.optim:{name}") for name in _TORCH.split()),
    *((name, f"torch_optimizer:{name}") for name in (*_BOTH.split(), "Lamb")),
    *((name, f"pytorch_optimizer:{name}") for name in f"{_BOTH} {_PYTORCH_OPTIMIZER}".split()),
    ("AMSGrad", "torch.optim:Adam(amsgrad=True)"),
    ("AdaGrad-Norm", "adanorm"),
    ("full-matrix AdaGrad", "adafull"),
]


def test_every_algorithm_has_an_implementation():
    assert {get_algorithm(name) for name, _ in IMPLEMENTATIONS} == set(ALGORITHMS)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), IMPLEMENTATIONS)
def test_implementation_matches_with_conventions_alone(name, target):
    result = compare_with_algorithm(load_target(target).subject, get_algorithm(name))
    rule, binding = result.match.rule, result.prober.binding
    assert result.is_exact
    assert [d for d in rule.deviations if isinstance(get_usage(rule, d, binding), Status)] == []


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda algorithm: algorithm.name)
@np.errstate(invalid="ignore")
def test_printed_formula_computes_the_same_steps(algorithm):
    values = {
        name: default if name in SWITCHES else NUMBERS[name].probe_value or default
        for name, default in algorithm.defaults.items()
    }
    symbols = {k: Symbol(f"h_{k}") if v and type(v) is float else v for k, v in values.items()}
    variants = Rule(algorithm).variants
    tracing, state = TracingState(variants, SHAPE), State(variants, SHAPE)
    arguments = Hyperparameters(**symbols), Symbol("x"), Symbol("g")
    tracing.x = parts.take_step(algorithm, tracing, *arguments)

    rng = np.random.default_rng(0)
    x = state.x_initial = rng.standard_normal(SHAPE)
    names = vars(np) | vars(parts) | vars(sys.modules[algorithm.step.__module__])
    names |= {line.split()[0]: 0 for line in tracing.lines}
    names |= {f"h_{name}": value for name, value in values.items()}
    names |= {"x": x, "x_initial": x, "rows": SHAPE[0], "columns": SHAPE[1]}
    for step in range(1, 10):
        state.t = names["t"] = step
        gradient = names["g"] = rng.standard_normal(SHAPE)
        x = parts.take_step(algorithm, state, Hyperparameters(**values), x, gradient)
        for line in tracing.lines:
            if step == 1 or not line.startswith("initially"):
                exec(line.removeprefix("initially "), names)
        np.testing.assert_allclose(names["x"], x, rtol=1e-9, equal_nan=False)

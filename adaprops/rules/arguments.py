"""Which constructor argument stands for which hyperparameter.

A name is only a hypothesis: it counts once the steps follow the formula as the argument varies.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from adaprops.backends import OptimizerSpec, cache_per_spec
from adaprops.base.errors import OptimizerError
from adaprops.rules.model import Algorithm, Status, Usage, Values
from adaprops.scenarios.interpreter import get_group_defaults


@dataclass(frozen=True)
class Number:
    """`probe_value` makes its term visible in a few steps. None leaves it as it is."""

    names: str  # separated by spaces, the likeliest first
    probe_value: float | None = None


@dataclass(frozen=True)
class Switch:
    names: str
    template: str  # its description, with a field for "not "
    usage: Usage = Status.DESIGN  # of the other value, where no argument asks for it

    def describe_value(self, value: float) -> str:
        return self.template.format("" if value else "not ")


# The probe values are distinct and not round, so that no two terms coincide and no sign is a tie.
NUMBERS = {
    "lr": Number("lr learning_rate step_size stepsize", 0.37),
    "beta1": Number("betas[0] beta1 beta_1 b1 momentum", 0.71),
    "beta2": Number("betas[1] beta2 beta_2 b2", 0.83),
    "beta3": Number("betas[2] beta3 beta_3 b3", 0.91),
    "momentum": Number("momentum beta mu beta1 b1", 0.71),
    "rho": Number("rho alpha decay beta2 b2 beta decay_rate", 0.83),
    "eps": Number("eps epsilon matrix_eps", 0.031),
    "weight_decay": Number("weight_decay weight_decay_rate wd", 0.23),
    "eps_root": Number("eps_root", 0.017),
    "belief_eps": Number("eps_root", 0.017),
    "initial_v": Number("initial_accumulator_value initial_accumulator initial_scale", 0.13),
    "delta0": Number("delta0 b0", 0.43),
    "lr_decay": Number("lr_decay", 0.11),
    "dampening": Number("dampening", 0.29),
    "momentum_decay": Number("momentum_decay schedule_decay", 0.61),
    "threshold": Number("threshold n_sma_threshold"),
    "final_lr": Number("final_lr", 0.53),
    "gamma": Number("gamma", 0.19),
    "nu1": Number("nus[0] nu", 0.59),
    "nu2": Number("nus[1]", 0.67),
    "delta": Number("delta", 0.13),
    "decay_ratio": Number("wd_ratio", 0.41),
    "clip_exponent": Number("clip_exp", 0.31),
    "alpha": Number("alpha", 1.7),
    "warmup": Number("t_alpha_beta3", 7),
    "kappa": Number("kappa", 7.3),
    "xi": Number("xi", 2.3),
    "constant": Number("constant small_const", 0.61),
    "eta_minus": Number("etas[0] eta_minus", 0.43),
    "eta_plus": Number("etas[1] eta_plus", 1.31),
    "min_step": Number("step_sizes[0] min_step_size", 0.047),
    "max_step": Number("step_sizes[1] max_step_size", 0.53),
    "trust": Number("trust_coefficient trust_coeff eta", 0.19),
    "max_norm": Number("clamp_value"),
    "min_norm": Number("min_norm"),
    "max_gradient_norm": Number("max_grad_norm"),
    "eps1": Number("eps[0] eps2[0] eps1 epsilon_1 eps", 0.031),
    "eps2": Number("eps[1] eps2[1] eps2 epsilon_2 eps_scale", 0.97),
    "decay_exponent": Number("decay_rate beta2_decay beta_2_decay", 0.73),
    "clip_threshold": Number("clip_threshold clipping_threshold d", 1.03),
    "min_factored_size": Number("min_dim_size_to_factor", 2),
    "period": Number("precondition_frequency", 3),
    "iterations": Number("ns_steps", 3),
    "a": Number("ns_coefficients[0] ns_coeffs[0] muon_a"),
    "b": Number("ns_coefficients[1] ns_coeffs[1] muon_b"),
    "c": Number("ns_coefficients[2] ns_coeffs[2] muon_c"),
}
DECAY_FACTORS = ("beta1", "beta2", "beta3", "momentum", "rho")
SWITCHES = {
    "decoupled": Switch(
        "decoupled_weight_decay weight_decouple decoupled decoupled_decay decouple_weight_decay "
        "decouple_wd decouple_decay no_prox",
        "the weight decay is {}decoupled",
        "several libraries",
    ),
    "fixed_decay": Switch("fixed_decay", "the weight decay is {}independent of the learning rate"),
    "bias_correction": Switch(
        "bias_correction correct_bias debias", "the moments are {}bias-corrected", Status.MISTAKE
    ),
    "amsgrad": Switch("amsgrad ams_bound amsbound", "a running maximum of v is {}used"),
    "nesterov": Switch("nesterov use_nesterov", "Nesterov momentum is {}used"),
    "centered": Switch("centered", "the second moment is {}centered"),
    "eps_in_root": Switch("eps_in_sqrt", "eps is {}under the root"),
    "rectify": Switch("rectify", "the step is {}rectified as in RAdam"),
    "sgd_warmup": Switch("degenerated_to_sgd", "steps are {}taken before rectification starts"),
    "always_adapt": Switch("always_adapt", "the trust ratio is {}applied when the decay is 0"),
    "gradient_averaging": Switch("grad_averaging", "the gradient is {}weighted by 1 − beta1"),
    "relative_step": Switch("relative_step", "the step size is {}bounded by 1 / sqrt(t)"),
    "scale_parameter": Switch(
        "scale_parameter multiply_by_parameter_scale", "the step is {}scaled by rms(x)"
    ),
    "warmup_init": Switch("warmup_init", "the step size is {}warmed up"),
}


@dataclass(frozen=True)
class Argument:
    """A constructor argument, or one element of a sequence argument."""

    name: str
    index: int | None
    value: Any
    is_settable: bool

    def __str__(self) -> str:
        return self.name if self.index is None else f"{self.name}[{self.index}]"

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, int | float) and not isinstance(self.value, bool)


type Binding = Mapping[str, Argument]  # by hyperparameter name


@cache_per_spec
def list_arguments(spec: OptimizerSpec) -> dict[str, Argument]:
    """Return the arguments by label. A parameter group shows those that a signature hides."""
    values = dict(spec.arguments)
    takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in spec.parameters.values())
    if not values.keys() & {"betas", "momentum", "eps"}:
        with suppress(OptimizerError):
            values = get_group_defaults(spec) | values
    arguments = (
        argument
        for name, value in values.items()
        for argument in _split_argument(name, value, takes_any or name in spec.arguments)
    )
    return {str(argument): argument for argument in arguments}


def _split_argument(name: str, value: Any, is_settable: bool) -> Iterator[Argument]:
    if isinstance(value, tuple | list):
        yield from (Argument(name, i, element, is_settable) for i, element in enumerate(value))
    else:
        yield Argument(name, None, value, is_settable)


def bind_arguments(spec: OptimizerSpec, algorithm: Algorithm) -> Binding:
    """Return the argument that has a usual name and type for each of the hyperparameters."""
    available, binding = dict(list_arguments(spec)), {}
    for name in algorithm.defaults:
        for label in (SWITCHES.get(name) or NUMBERS[name]).names.split():
            if label in available and _has_type(available[label], is_switch=name in SWITCHES):
                binding[name] = available.pop(label)
                break
    return binding


def _has_type(argument: Argument, *, is_switch: bool) -> bool:
    if is_switch:
        return isinstance(argument.value, bool)
    return argument.is_number or (argument.is_settable and not isinstance(argument.value, bool))


def read_values(algorithm: Algorithm, binding: Binding) -> dict[str, float]:
    """Return the arguments' values. The published default replaces None or a schedule."""
    return {
        name: argument.value
        if isinstance(argument.value, int | float)
        else algorithm.defaults[name]
        for name, argument in binding.items()
    }


def make_options(spec: OptimizerSpec, binding: Binding, values: Values) -> dict[str, Any]:
    """Return the constructor options that give `values` to the bound hyperparameters."""
    options: dict[str, Any] = {}
    for name, argument in binding.items():
        value = values[name]
        if (argument.value is None and not value) or _is_equal(argument.value, value):
            continue
        if argument.index is None:
            options[argument.name] = value
            continue
        current = [a.value for a in list_arguments(spec).values() if a.name == argument.name]
        elements = list(options.get(argument.name, current))
        elements[argument.index] = value
        options[argument.name] = tuple(elements)
    return options


def _is_equal(given: Any, value: float) -> bool:
    return isinstance(given, int | float) and given == value

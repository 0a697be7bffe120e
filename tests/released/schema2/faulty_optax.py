"""An optax transformation. The JSON files here depend on this code."""

import faulty
import jax
import optax


def momentum(
    learning_rate: optax.ScalarOrSchedule = 0.1,
    decay: float = 0.5,
    nesterov: bool = False,
    *,
    fault: str = "",
) -> optax.GradientTransformation:
    """Correct, except for the one fault that `fault` names."""
    fault = fault if faulty.FAULTY else ""
    if fault == "constant_schedule" and callable(learning_rate):
        learning_rate = learning_rate(0)

    def distort(update, param):
        if fault == "tracing" and isinstance(update, jax.core.Tracer):
            return update / 2
        if fault == "nesterov_no_eps" and nesterov:
            return update / jax.numpy.abs(update)
        return update

    return optax.chain(
        optax.trace(decay, nesterov),
        optax.stateless_with_tree_map(distort),
        optax.scale_by_learning_rate(learning_rate),
    )

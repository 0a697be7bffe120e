"""Each family's value, transcribed from its definition, for autograd to differentiate."""

import autograd.numpy as anp


def evaluate_well(y, a, r):
    return a * (y**2 / 2 - r * anp.sqrt(1 + y**2))


def evaluate_wells(y, curvatures, depths):
    return anp.sum(evaluate_well(y, anp.array(curvatures), anp.array(depths)))


def evaluate_ring(y, curvatures, depths, axis):
    radius_squared = y[axis : axis + 1] ** 2 + y[axis + 1 : axis + 2] ** 2
    squares = anp.concatenate([y[:axis] ** 2, radius_squared, y[axis + 2 :] ** 2])
    return anp.dot(anp.array(curvatures), squares / 2 - anp.array(depths) * anp.sqrt(1 + squares))


def evaluate_curved(y, curvatures, depths, axis, wave, bend, cap):
    a, r = curvatures[axis], depths[axis]
    z = y[axis] + bend * anp.sin(anp.dot(anp.array(wave), y))
    ridge = a * (cap * anp.sqrt(cap**2 + z**2) - cap**2 - r * anp.sqrt(1 + z**2))
    return evaluate_wells(y, curvatures, depths) - evaluate_well(y[axis], a, r) + ridge


def compute_factorization_loss(x, spectrum, rank):
    u = anp.reshape(x, (-1, rank))
    return anp.sum((anp.dot(u, u.T) - anp.diag(spectrum)) ** 2) / 4


def compute_network_loss(x, spectrum, width, decay):
    second, first = anp.reshape(x, (2, -1, width))
    residual = anp.dot(second, first.T) - anp.diag(spectrum)
    return (anp.sum(residual**2) + decay * anp.sum(x**2)) / 2


def evaluate_chain(y, links, contraction):
    total, product = 0.0, 1.0
    for j in range(links):
        product = product * anp.sin(y[j]) ** 2
        total = total + contraction * anp.sin(y[j]) ** 2 - (contraction + 1) * product
    return total / 2


FORMULAS = {
    "wells": evaluate_wells,
    "ring": evaluate_ring,
    "curved": evaluate_curved,
    "factorization": lambda y, **p: compute_factorization_loss(y, **p) / p["spectrum"][0],
    "linear_network": lambda y, **p: compute_network_loss(y, **p) / p["spectrum"][0],
    "chain": evaluate_chain,
}


def build_formula(objective):
    """Return the objective as a function of one point."""
    evaluate_landscape = FORMULAS[objective.landscape.family]
    parameters = objective.landscape.parameters()

    def f(x):
        y = x / objective.length - (0 if objective.offset is None else objective.offset)
        y = y if objective.rotation is None else anp.dot(objective.rotation, y)
        return objective.scale * objective.length * evaluate_landscape(y, **parameters)

    return f

# Written by adaprops. The last line fails while the fault is there.
#
# optax:lbfgs fails avoids_saddles:
# a run was trapped 0 lengths from a strict saddle of index 1 after 2048 steps (drawn in), and so
# were 4 random neighbours 1e-09 lengths from its start, followed for 256
# usual cause: stopping or rounding on a small gradient, a Newton step, or a rate with a finite
# sum

import jax
import jax.numpy as jnp
import numpy as np
import optax


class Run:
    def __init__(self, *values):
        jax.config.update("jax_enable_x64", True)
        self.optimizer = optax.lbfgs()
        self.params = self.tree(values)
        self.state = self.optimizer.init(self.params)
        self.update = jax.jit(self.updated)

    def tree(self, arrays):
        leaves = [np.array(array, jnp.float64) for array in arrays]
        return leaves[0] if len(leaves) == 1 else {f"p{i}": x for i, x in enumerate(leaves)}

    def updated(self, params, grads, state, value):
        updates, state = self.optimizer.update(grads, state, params, value=value, grad=grads, value_fn=self.value_fn)
        params = optax.apply_updates(params, updates)
        return params, state

    def step(self, *grads):
        Run.loss = Loss(self.x(), grads)  # compiled code calls back into it
        value = np.asarray(self.loss.value(self.x()), jnp.float64).real
        self.params, self.state = self.update(self.params, self.tree(grads), self.state, value)
        jax.block_until_ready(self.state)

    def values(self):
        return [np.array(x) for x in jax.tree.leaves(self.params)]

    def value_fn(self, params):
        """The NumPy loss, as a function that JAX can differentiate twice."""

        def ask(method, x, rank):
            def answer(at):
                return np.asarray(getattr(self.loss, method)(np.asarray(at, float)), x.dtype)

            return jax.pure_callback(answer, jnp.empty(x.shape * rank, x.dtype), x)

        value = jax.custom_jvp(lambda x: ask("value", x, 0))
        slope = jax.custom_jvp(lambda x: ask("grad", x, 1))
        value.defjvps(lambda along, _, x: slope(x) @ along)
        slope.defjvps(lambda along, _, x: ask("hessian", x, 2) @ along)
        return value(jnp.concatenate([x.ravel() for x in jax.tree.leaves(params)]))

    def x(self):
        return np.concatenate(self.values(), axis=None, dtype=float)


# The objective: 2 dimensions, a double well and a bowl, gradient scale 1, length 1.
scale = 1.0
length = 1.0
a = np.array([1.0, 1.0])
r = np.array([2.0, 0.0])


def f(x):
    y = x / length
    return scale * length * (a @ (y**2 / 2 - r * np.hypot(1, y)) + 2.5)


def grad(x):
    y = x / length
    return scale * ((a - a * r / np.hypot(1, y)) * y)


def hessian(x):
    nudges = 1e-5 * length * np.eye(len(x))
    return np.array([grad(x + h) - grad(x - h) for h in nudges]) / (2e-5 * length)


class Loss:
    """The objective, tilted if need be so that its gradient at `x` is as given."""

    def __init__(self, x, grads):
        self.start, self.tilt = x, np.ravel(grads) - grad(x)

    def value(self, x):
        return float(f(x) + self.tilt @ (x - self.start))

    def grad(self, x):
        return grad(x) + self.tilt

    def hessian(self, x):
        return hessian(x)


def descend(run, steps=1):
    for _ in range(steps):
        run.step(grad(run.x()))
    return run


start = np.array([1.1446312508933687e-09, 0.9626540478400545])
saddle = np.array([0.0, 0.0])

print("at the saddle the gradient is", grad(saddle))
print("and the Hessian's lowest eigenvalue is", np.linalg.eigvalsh(hessian(saddle))[0])
for nudge in np.random.default_rng(0).normal(size=(2, len(start))):
    neighbour = start + 1e-09 * length * nudge / np.linalg.norm(nudge)
    end = descend(Run(neighbour), 256).x()
    print("a neighbour ends", np.linalg.norm(end - saddle) / length, "lengths from it")

# The nearest minimum is a length away, or more.
distance = np.linalg.norm(descend(Run(start), 2048).x() - saddle) / length
print("the run ends", distance, "lengths from it")
assert distance > 0.3, "it fails avoids_saddles"

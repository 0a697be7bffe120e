"""Optimizers as source, so that a test can change one token and build the result."""

import linecache
import sys
from itertools import count
from types import ModuleType

from adaprops.backends import make_spec

ADAM = """
import torch

class Optimizer(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0,
                 decouple=True, fixed_decay=False, amsgrad=False, norm="none", restart=5000,
                 **kwargs):
        if norm not in ("none", "unit"):
            raise ValueError("unknown norm")
        self.cautious = kwargs.get("cautious", False)
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay,
            decouple=decouple, fixed_decay=fixed_decay, amsgrad=amsgrad, norm=norm,
            restart=restart))

    @torch.no_grad()
    def step(self, closure=None):
        if closure is not None:
            with torch.enable_grad():
                closure()
        for group in self.param_groups:
            (b1, b2), lr, decay = group["betas"], group["lr"], group["weight_decay"]
            for p in group["params"]:
                if p.grad is None:
                    continue
                g, state = p.grad, self.state[p]
                if not state:
                    state.update({key: torch.zeros_like(p) for key in ("m", "v", "top")}, t=0)
                t = state["t"] = state["t"] + 1
                if group["decouple"]:
                    p.mul_(1 - decay * (1.0 if group["fixed_decay"] else lr))
                else:
                    g = g + decay * p
                if group["norm"] == "unit":
                    g = g / (g.norm() + 0.5)
                if p.numel() >= 4096:
                    g = g.clamp(-1.5, 1.5)
                if t % group["restart"] == 0:
                    state["m"].mul_(0.25)
                m = state["m"].mul_(b1).add_(g, alpha=1 - b1)
                v = state["v"].mul_(b2).addcmul_(g, g, value=1 - b2)
                if group["amsgrad"]:
                    v = torch.maximum(state["top"], v, out=state["top"])
                if self.cautious:
                    m = m * (m * g > 0)
                p.sub_(lr * m / (1 - b1**t) / ((v / (1 - b2**t)).sqrt() + group["eps"]))
"""

MATRIX = """
import torch

def sign(m):
    return m.sign()

def orthogonal(m):
    x = m.bfloat16()
    x = x / (x.norm() + 1e-7)
    for _ in range(4):
        x = 1.5 * x - 0.5 * (x @ x.T) @ x
    return x.to(m.dtype)

def whitened(m):
    values, vectors = torch.linalg.eigh((m @ m.T).float())
    return ((vectors * (values.abs() + 1e-6) ** -0.25) @ vectors.T).to(m.dtype) @ m

def noisy(m):
    return m + 0.1 * torch.randn_like(m)

class Optimizer(torch.optim.Optimizer):
    def __init__(self, params, lr=0.02, beta=0.9):
        super().__init__(params, dict(lr=lr, beta=beta))

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                m = self.state[p].setdefault("m", torch.zeros_like(p))
                m.mul_(group["beta"]).add_(p.grad.to_dense(), alpha=1 - group["beta"])
                p.sub_(group["lr"] * (DIRECTION(m) if p.ndim == 2 else m))
"""

# The second moment is in float32 or wider, and half precision gets compensated summation.
KAHAN = """
import torch

class Optimizer(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, beta=0.999, kahan=True, restart=False, limit=2000):
        super().__init__(params, dict(lr=lr, beta=beta, kahan=kahan, restart=restart))

    def __setstate__(self, state):
        super().__setstate__(state)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                g, state = p.grad.to_dense(), self.state[p]
                wide = torch.promote_types(p.dtype, torch.float32)
                t = state["t"] = state.get("t", 0) + 1
                v = state["square"] = state.get("square", torch.zeros_like(p)).to(wide)
                v.mul_(group["beta"]).add_(g * g, alpha=1 - group["beta"])
                update = -group["lr"] * g / ((v / (1 - group["beta"] ** t)).sqrt() + 1e-8)
                if group["restart"] and t % 50 == 0:
                    update = 2 * update
                if group["kahan"] and p.dtype == torch.bfloat16:
                    error = state.setdefault("error", torch.zeros_like(p)).add_(update)
                    before = p.clone()
                    p.add_(error)
                    error.add_(before - p)
                else:
                    p.add_(update)
"""

# It looks at the loss away from x, so its steps depend on the loss that the closure computes.
LOOKAHEAD = """
import torch

class Optimizer(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, dict(lr=0.05))

    @torch.no_grad()
    def step(self, closure):
        for share in (-0.5, 1.5):
            loss = closure()
            for group in self.param_groups:
                for p in (p for p in group["params"] if p.grad is not None):
                    p.sub_(share * group["lr"] * p.grad / (1 + loss))
"""

# It estimates the Hessian's diagonal with a random probe, as AdaHessian does.
HUTCHINSON = """
import torch

class Optimizer(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {})

    def step(self):
        for p in (p for group in self.param_groups for p in group["params"] if p.grad is not None):
            probe = torch.randn(p.shape).sign().to(p)
            [product] = torch.autograd.grad(p.grad, p, probe, retain_graph=True)
            p.data.sub_(0.1 * p.grad.detach() / ((probe * product).abs() + 1))
"""

# Every third step it halves its base's momentum buffer, if the base has one.
WRAPPER = """
import torch

class Optimizer(torch.optim.Optimizer):
    def __init__(self, optimizer):
        self.optimizer, self.param_groups, self.t = optimizer, optimizer.param_groups, 0

    def step(self):
        self.optimizer.step()
        self.t += 1
        for state in self.optimizer.state.values():
            if self.t % 3 == 0 and "momentum_buffer" in state:
                state["momentum_buffer"].mul_(0.5)
"""

RMSPROP = """
import numpy as np

class Optimizer:
    def __init__(self, lr=0.01, decay=0.9, eps=1e-8, mode="plain"):
        self.lr, self.decay, self.eps, self.mode, self.v, self.t = lr, decay, eps, mode, 0.0, 0

    def step(self, x, grad):
        self.t += 1
        self.v = self.decay * self.v + (1 - self.decay) * grad**2
        scale = np.sqrt(self.v) + self.eps
        if self.mode == "shared":
            scale = scale.mean()
        return x - self.lr * grad / scale
"""

OPTAX = """
import optax

def Optimizer(learning_rate: optax.ScalarOrSchedule, b1: float = 0.9, nesterov: bool = False):
    scale = optax.scale_by_adam(b1, nesterov=nesterov, eps=1e-8)
    return optax.chain(scale, optax.scale_by_learning_rate(learning_rate))
"""

_numbers = count()


def built(source, old="", new=""):
    assert not old or source.count(old) == 1, old
    name, source = f"written_{next(_numbers)}", source.replace(old, new)
    module = sys.modules[name] = ModuleType(name)
    file = module.__file__ = f"<{name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), vars(module))
    return make_spec(module.Optimizer)

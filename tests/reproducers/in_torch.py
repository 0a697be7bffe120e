"""SGD with momentum, and with the fault that is named. The tests mend them by the next line."""

from functools import partial

import torch

FAULTY = True


class SGD(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, momentum=0.5, weight_decay=0.0, foreach=False, *, fault=""):
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self.fault, self.foreach, self.steps = fault * FAULTY, foreach, 0

    @torch.no_grad()
    def step(self, closure=None):
        self.steps += 1
        with torch.enable_grad():
            loss = closure and closure()
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    self.update(param, group)
                elif self.fault == "idle":
                    param.mul_(0.99)
        return None if self.fault == "closure" else loss

    def update(self, param, group):
        fault, state = self.fault, self.state[param]
        grad = param.grad.to_dense() if param.grad.is_sparse else param.grad
        grad = -grad if fault == "sparse" and param.grad.is_sparse else grad
        grad = grad.mul_(2) if fault == "in place" else grad
        grad = grad.cumsum(0) if fault == "axis" else grad
        grad = grad * 2 if fault == "foreach" and self.foreach else grad
        grad = grad * 2 if fault == "strides" and not grad.is_contiguous() else grad
        grad = grad * 0 if fault == "size" and grad.numel() > 1000 else grad
        grad = grad / self.steps if fault == "counter" else grad
        grad = grad + group["weight_decay"] * param * (-1 if fault == "decay" else 1)
        momentum = 0.5 if fault == "momentum" else group["momentum"]
        state["mean"] = grad + momentum * state.get("mean", 0)
        lr = self.defaults["lr"] if fault == "rate" else group["lr"]
        lr = (lr or 0.1) if fault == "zero" else lr
        if fault == "dtype":
            param.data = (param - lr * state["mean"]).double()
        else:
            param -= lr * state["mean"]


class Searches(SGD):
    def step(self, closure):
        self.param_groups[0]["lr"] *= 1.01 if FAULTY else 1.0
        return super().step(closure)


class Wraps(torch.optim.Optimizer):
    def __init__(self, params, base_optimizer):
        self.inner = base_optimizer(params, lr=0.1)
        super().__init__(self.inner.param_groups, {})

    def step(self):
        self.param_groups[0]["params"][0].grad.mul_(2 if FAULTY else 1)
        self.inner.step()


bound = partial(SGD, fault="counter")

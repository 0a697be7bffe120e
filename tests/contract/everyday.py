"""A sound AdaGrad with momentum and weight decay, and the faults that libraries have shipped."""

import numpy as np
import torch


class Sound(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, momentum=0.0, weight_decay=0.0, eps=1e-8, foreach=False):
        settings = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "eps": eps}
        super().__init__(params, settings | {"foreach": foreach})

    def step(self, closure=None):
        loss = self.evaluate(closure) if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                self.decay(self.stepped(group), group)
                for p in self.stepped(group):
                    self.move(p, self.direction(p, self.dense(p), group), self.rate(group))
        return loss

    def evaluate(self, closure):
        with torch.enable_grad():
            return closure()

    def stepped(self, group):
        return [p for p in group["params"] if p.grad is not None]

    def decay(self, params, group):
        for p in params:
            p.mul_(1 - self.rate(group) * group["weight_decay"])

    def dense(self, p):
        return p.grad.to_dense()

    def direction(self, p, grad, group):
        scaled = grad / self.root(p, grad, group)
        if group["momentum"]:
            return self.averaged(p, scaled, group)
        return scaled

    def root(self, p, grad, group):
        return self.buffer(p, "sum").add_(grad.abs() ** 2).sqrt() + group["eps"]

    def averaged(self, p, scaled, group):
        return self.buffer(p, "momentum").mul_(group["momentum"]).add_(scaled)

    def buffer(self, p, name):
        return self.state[p].setdefault(name, torch.zeros_like(p))

    def rate(self, group):
        return group["lr"]

    def move(self, p, direction, rate):
        p.sub_(rate * direction)


class LosesMomentum(Sound):
    def averaged(self, p, scaled, group):
        return self.buffer(p, "momentum") * group["momentum"] + (1 - group["momentum"]) * scaled


class IgnoresDecay(Sound):
    def decay(self, params, group):
        pass


class DecaysByAConstant(Sound):
    def decay(self, params, group):
        for p in params:
            p.sub_(group["lr"] * group["weight_decay"])


class ForeachHasNoMomentum(Sound):
    def averaged(self, p, scaled, group):
        return scaled if group["foreach"] else super().averaged(p, scaled, group)


class DecaysOnceForEachDtype(Sound):
    def decay(self, params, group):
        for _ in {p.dtype for p in params} if group["foreach"] else [None]:
            super().decay(params, group)


class Factored(Sound):
    """Rows and columns of a large matrix each have a statistic, which it keeps in bfloat16."""

    def root(self, p, grad, group):
        if p.ndim != 2 or min(p.shape) < 16:
            return super().root(p, grad, group)
        squares = self.buffer(p, "sum").add_(grad**2).bfloat16().to(p.dtype) + 1e-30
        rows, columns = squares.mean(1, keepdim=True), squares.mean(0, keepdim=True)
        return (rows * columns / self.overall(columns, p)).sqrt()

    def overall(self, columns, p):
        return columns.mean()


class FactoredWronglyWhenTall(Factored):
    def overall(self, columns, p):
        return columns.mean(0) if p.shape[0] > p.shape[1] else columns.mean()


class Quantizes(Sound):
    """From 4,096 entries on, and like most such code only in single precision."""

    def root(self, p, grad, group):
        root = super().root(p, grad, group)
        return self.quantized(root) if p.numel() >= 4096 else root

    def quantized(self, root):
        wide = root.to(torch.promote_types(root.dtype, torch.float32))
        return torch.lerp(root.bfloat16().float(), wide, 0.0).to(root.dtype)


class QuantizerRaises(Quantizes):
    def quantized(self, root):
        return super().quantized(root).view(7)


class LeavesTheLastBlock(Sound):
    def move(self, p, direction, rate):
        whole = p.numel() // 256 * 256 or p.numel()
        p.sub_(rate * direction * (torch.arange(p.numel()) < whole).view(p.shape))


class FallsBack(Sound):
    """As a Muon does, unless both sides are 4 or more."""

    def direction(self, p, grad, group):
        if p.ndim == 2 and min(p.shape) >= 4:
            return self.normalized(super().direction(p, grad, group))
        return grad / self.root(p, grad, group)

    def normalized(self, matrix):
        return matrix / (matrix.abs().max() + 1)


class RealPathRaises(FallsBack):
    def normalized(self, matrix):
        return matrix[99]


class RealPathForgets(FallsBack):
    def normalized(self, matrix):
        self.count = getattr(self, "count", 0) + 1
        return matrix / self.count


class ForeachDropsTheMaximum(Sound):
    def root(self, p, grad, group):
        average = self.buffer(p, "average").lerp_(grad**2, 0.001)
        top = torch.maximum(self.buffer(p, "top"), average, out=self.buffer(p, "top"))
        return (average if group["foreach"] else top).sqrt() + group["eps"]


class EpsInTheRoot(Sound):
    def root(self, p, grad, group):
        return (self.buffer(p, "sum").add_(grad**2) + group["eps"]).sqrt()


class NumpyInItsGroups(Sound):
    def rate(self, group):
        group["last"] = np.float64(group["lr"])
        return group["lr"]


class IgnoresItsScheduler(Sound):
    def rate(self, group):
        return group.setdefault("first", group["lr"])


class DividesByItsRate(Sound):
    def move(self, p, direction, rate):
        p.sub_(rate * (rate * direction / rate))


class MovesAtRateZero(Sound):
    def rate(self, group):
        return group["lr"] or 1e-3


class DecaysFrozenParameters(Sound):
    def decay(self, params, group):
        super().decay(group["params"], group)


class ClosureWithoutGradients(Sound):
    def evaluate(self, closure):
        with torch.no_grad():
            return closure()


class LosesTheLoss(Sound):
    def evaluate(self, closure):
        super().evaluate(closure)


class SparseGoesUphill(Sound):
    def dense(self, p):
        return -p.grad.to_dense() if p.grad.is_sparse else p.grad


class SparseKeepsOneOfTwins(Sound):
    def dense(self, p):
        if not p.grad.is_sparse:
            return p.grad
        return torch.zeros_like(p).index_put_(tuple(p.grad._indices()), p.grad._values())


class WidensItsParameters(Sound):
    def move(self, p, direction, rate):
        p.data = p.data.to(torch.promote_types(p.dtype, torch.float32)) - rate * direction


class SquaresComplexNumbers(Sound):
    def root(self, p, grad, group):
        return self.buffer(p, "sum").add_(grad**2).real.sqrt() + group["eps"]


class OtherWhenCompiled(Sound):
    def rate(self, group):
        return group["lr"] * (2 if torch.compiler.is_compiling() else 1)

"""PyTorch optimizers. The JSON files here depend on this code."""

import faulty
import numpy as np
import torch


class Momentum(torch.optim.Optimizer):
    """Correct, except for the faults that `fault` names, separated by spaces."""

    def __init__(
        self,
        params,
        lr=0.1,
        momentum=0.5,
        weight_decay=0.0,
        nesterov=False,
        maximize=False,
        foreach: bool | None = None,
        fused: bool | None = None,
        *,
        fault="",
    ):
        defaults = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"nesterov": nesterov, "maximize": maximize})
        self.foreach, self.fused = foreach, fused
        self.faults = fault.split() if faulty.FAULTY else []
        self.initial_group_count, self.step_count = len(self.param_groups), 0

    def has(self, fault):
        return fault in self.faults

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        self.step_count += 1
        group_count = self.initial_group_count if self.has("ignores_added_group") else None
        for group in self.param_groups[:group_count]:
            is_idle = all(param.grad is None for param in group["params"])
            if is_idle and self.has("skips_later_groups"):
                break
            for param in group["params"]:
                grad = param.grad
                if grad is None and self.has("skips_later_parameters"):
                    break
                if grad is None and self.has("idle_momentum") and self.state[param]:
                    grad = torch.zeros_like(param)
                if grad is None and self.has("idle_decay"):
                    param.mul_(0.99)
                if grad is not None:
                    self.update(param, self.read_gradient(param, grad, group), group)
        return None if self.has("drops_loss") else loss

    def read_gradient(self, param, grad, group):
        if grad.is_sparse:
            grad = -grad.to_dense() if self.has("sparse_sign") else grad.to_dense()
        if self.has("scales_gradient"):
            grad.mul_(0.5)
        if self.has("scales_float32_gradient") and grad.dtype == torch.float32:
            grad.mul_(0.5)
        if self.has("gradient_strides") and grad.ndim == 2:
            grad = grad.as_strided(grad.shape, (grad.shape[1], 1))
        if self.has("parameter_strides") and not param.is_contiguous():
            grad = grad / 2
        if self.has("channels_last") and param.ndim == 4 and not param.is_contiguous():
            grad = grad / 2
        if group["maximize"] and not self.has("ignores_maximize"):
            grad = -grad
        decay = group["weight_decay"]
        return grad + (-decay if self.has("decay_sign") else decay) * param if decay else grad

    def update(self, param, grad, group):
        state = self.state[param]
        momentum = 0.5 if self.has("ignores_momentum") else group["momentum"]
        if not state:
            state["step"] = np.int64(0) if self.has("numpy_state") else 0
            state["buffer"] = grad if self.has("aliases_gradient") else grad.clone()
        else:
            state["buffer"] = momentum * state["buffer"] + grad
        state["step"] += 1
        nesterov = (self.defaults if self.has("constructor_nesterov") else group)["nesterov"]
        update = grad + momentum * state["buffer"] if nesterov else state["buffer"]
        update = self.compute_rate(param, group) * self.distort(param, update, group)
        if self.has("widens_dtype") and param.dtype == torch.bfloat16:
            param.data = param.data.float() - update
        else:
            param.sub_(update)

    def compute_rate(self, param, group):
        rate = self.defaults["lr"] if self.has("constructor_rate") else group["lr"]
        is_first_dtype = param.dtype == group["params"][0].dtype
        halving_conditions = {
            "foreach": self.foreach,
            "fused": self.fused,
            "single_tensor": self.foreach is False and self.fused is False,
            "compiled": torch.compiler.is_compiling(),
            "mixed_dtypes": not is_first_dtype,
            "foreach_mixed_dtypes": self.foreach and not is_first_dtype,
            "unsaved_count": self.step_count == 1,
            "unsaved_float32_count": self.step_count == 1 and param.dtype == torch.float32,
            "unsaved_second_group": self.step_count == 1 and group is not self.param_groups[0],
            "nesterov_unsaved_count": self.step_count == 1 and group["nesterov"],
        }
        if any(halving_conditions.get(fault) for fault in self.faults):
            rate /= 2
        return max(rate, 1e-3) if self.has("rate_floor") else rate

    def distort(self, param, update, group):
        step, is_large = self.state[param]["step"], param.numel() > 1000
        if self.has("first_row") and param.ndim:
            update = torch.cat([update[:1] / 2, update[1:]])
        if self.has("nesterov_first_row") and group["nesterov"] and param.ndim:
            update = torch.cat([update[:1] / 2, update[1:]])
        if self.has("scalar_crash") and not param.ndim:
            update = update[0]
        if self.has("tall_rows") and param.ndim == 2 and param.shape[0] > param.shape[1] > 16:
            update = update / (update.norm(dim=1, keepdim=True) + 1e-8)
        if self.has("large_tail") and is_large:
            update = update * (torch.arange(param.numel()) < 1000).reshape(param.shape)
        if self.has("large_no_eps") and is_large:
            update = update / update.norm()
        if self.has("nesterov_uphill") and group["nesterov"] and step > 1:
            update = -update
        if self.has("nesterov_no_eps") and group["nesterov"]:
            update = update / update.norm()
        if self.has("late_overflow") and step == 100:
            update = update / 0
        if self.has("huge_parameter") and step == 1 and param.abs().max() > 32:
            update = update * (1 - param.abs()).sqrt()
        return update


class Grouped(Momentum):
    """Each parameter group needs the key `use_sign`."""

    def __init__(self, params, lr=0.1, *, fault=""):
        super().__init__(params, lr, fault=fault)
        for group in self.param_groups:
            if "use_sign" not in group:
                raise ValueError("`use_sign` must be set in each parameter group")

    def distort(self, param, update, group):
        if group["use_sign"]:
            update = update / update.abs() if self.has("zero_sign") else update.sign()
        elif self.has("zero_norm"):
            update = update / update.norm()
        return update

"""A PyTorch optimizer, driven as a training loop drives it."""

import copy
import io
import os
import pickle
import re
import socket
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self
from unittest.mock import patch

import numpy as np
import torch

from adaprops.backends.footprint import array_bytes
from adaprops.backends.loss import Loss, flatten
from adaprops.backends.pickling import dumps, loads
from adaprops.backends.pytorch.cloning import clone
from adaprops.backends.signatures import parameters, required
from adaprops.backends.state import leaves
from adaprops.backends.trainer import ClosureUse, Gradients, Group, Sparse, StoredTensor, Trainer
from adaprops.base.protocol import Array
from adaprops.base.scripting import opaque
from adaprops.cases import Named
from adaprops.objectives import Objective

# Casting in NumPy is several times quicker than `Tensor.to`.
NUMPY_DTYPES = {
    torch.float64: np.float64,
    torch.float32: np.float32,
    torch.float16: np.float16,
    torch.complex64: np.complex64,
}
MAX_SCALABLE_GRADIENT = 1e30  # a larger one could overflow float32 once it is scaled


class TorchTrainer(Trainer):
    converts_arrays = True
    saves_hyperparameters = True

    def __init__(
        self,
        build: Callable[..., Any],
        groups: Sequence[Group],
        dtype: str,
        *,
        scheduler: Callable[[Any], Any] | None = None,
        device: str = "cpu",
        negate_gradients: bool = False,
        closure: bool = False,  # step() takes a closure that evaluates the loss
        create_graph: bool = False,  # gradients are differentiable
        metric: bool = False,  # scheduler.step() takes the loss
        sparse: bool = False,  # every gradient is a sparse tensor
        detached: bool = False,  # parameters have requires_grad=False
        named: bool = False,  # parameters are passed as (name, parameter) pairs
        grouped: bool = False,  # even one plain group is passed as a dict
        group_keys: Mapping[str, Any] | None = None,  # set in every group
        float32_default: bool = False,  # torch's default dtype is float32
        base_arguments: Sequence[str] = (),  # through which a wrapper takes other optimizers
        base: Any = None,  # their class
        second_base: str | None = None,  # what a second one gets: "first parameter" or none
        wraps_instance: bool = False,  # it takes `base(params)`, and not `params` and `base`
        insulated_base: bool = False,  # the wrapper cannot write to the base's own group keys
        parameter_lists: Mapping[str, slice] | None = None,  # each argument's share of them
        iterator: bool = False,  # parameters are passed as `model.parameters()` gives them
        reuse_gradients: bool = False,  # zero_grad(set_to_none=False), then accumulation
        grad_scaler: bool = False,  # steps go through a GradScaler
        process_group: bool = False,  # torch.distributed is initialized, with one process
        takes_model: bool = False,
        takes_params: bool = True,
        compiled: bool = False,  # step() runs under torch.compile
    ) -> None:
        self.dtype = dtype
        self.device = device
        self.negate_gradients = negate_gradients
        self.closure = closure
        self.create_graph = create_graph
        self.metric = metric
        self.needs_loss = closure or create_graph or metric
        self.sparse = sparse
        self.detached = detached
        self.named = named
        self.group_keys = group_keys
        self.float32_default = float32_default
        self.iterator = iterator
        self.reuse_gradients = reuse_gradients
        self.process_group = process_group
        self.set_global_state()
        self.params: list[Any] = []
        params: Any = [self.make_group(group) for group in groups]
        is_flat = len(params) == 1 and len(params[0]) == 1 and not grouped
        if is_flat:
            params = params[0]["params"]
        self.splits_parameters = bool(parameter_lists or second_base)
        if self.splits_parameters and not is_flat:
            raise NotImplementedError("it takes several lists of parameters, and so no groups")
        if insulated_base and base_arguments:
            base = insulate_groups(base)
        arguments: dict[str, Any] = {}
        if base_arguments and not wraps_instance:
            arguments.update(dict.fromkeys(base_arguments, base))
        if wraps_instance:
            name = base_arguments[0]
            self.optimizer = build(**{name: make_bases(name, base, params, second_base)})
        elif parameter_lists:
            params = list(params)
            for name, share in parameter_lists.items():
                arguments[name] = iter(params[share]) if iterator else params[share]
            self.optimizer = build(**arguments)
        elif takes_model:
            if takes_params:
                arguments.update(params=params)
            self.optimizer = build(model=torch.nn.ParameterList(self.params), **arguments)
        else:
            self.optimizer = build(params, **arguments)
        self.scaler = None
        if grad_scaler:  # a power of two scales exactly
            self.scaler = torch.amp.GradScaler(torch.device(device).type, init_scale=256.0)
        if callable(getattr(self.optimizer, "train", None)):
            self.optimizer.train()
        self.has_backward = callable(getattr(self.optimizer, "backward", None))
        self.initial_lrs = [read_lr(group) for group in getattr(self.optimizer, "param_groups", ())]
        self.scheduler = None
        if scheduler is not None:
            self.scheduler = scheduler(self.optimizer)
        if compiled:
            torch.compiler.reset()  # or past its limit of recompilations it would run eagerly
            # This backend traces as the default does, and needs no C++ compiler.
            self.optimizer.step = torch.compile(self.optimizer.step, backend="aot_eager")

    def set_global_state(self) -> None:
        if self.float32_default:
            torch.set_default_dtype(torch.float32)
        if self.process_group:
            start_process_group()

    def make_group(self, group: Group) -> dict[str, Any]:
        params: list[Any] = []
        dtypes = group.dtypes or [self.dtype] * len(group.values)
        for value, dtype in zip(group.values, dtypes, strict=False):
            tensor = to_tensor(value, getattr(torch, dtype), self.device)
            param = torch.nn.Parameter(tensor, requires_grad=not self.detached)
            if self.named:
                params.append((f"layer{len(self.params)}.weight", param))
            else:
                params.append(param)
            self.params.append(param)
        param_group: dict[str, Any] = {"params": params}
        if self.iterator:
            param_group["params"] = (param for param in params)
        if self.group_keys:
            param_group.update(self.group_keys)
        param_group.update(group.settings)
        return param_group

    def values(self) -> list[Array]:
        return [to_array(param) for param in self.params]

    def assign(self, values: Sequence[Array]) -> None:
        for param, value in zip(self.params, values, strict=True):
            param.data.copy_(to_tensor(value, param.dtype, self.device))

    def dtypes(self) -> list[str]:
        return [str(param.dtype).removeprefix("torch.") for param in self.params]

    def step(self, grads: Gradients, objective: Objective | None = None) -> None:
        if self.needs_loss:
            self.loss = Loss(self.values(), grads, objective)
        self.set_gradients(grads)
        if self.closure:
            self.call_step(lambda: self.evaluate_loss(grads))
        elif self.scaler is not None and any(grad is not None for grad in grads):
            self.call_scaled_step(self.scaler)
        else:
            self.call_step()

    def step_by_closure(self, grads: Gradients) -> ClosureUse:
        if not parameters(self.optimizer.step):
            raise NotImplementedError("its step takes no closure")
        self.loss = Loss(self.values(), grads, None)
        probe = ClosureProbe()

        def closure() -> torch.Tensor:
            return probe.record(self.evaluate_loss(grads))

        if self.closure:  # it may use the closure for a second gradient only
            self.set_gradients(grads)
        else:
            self.set_gradients([None] * len(grads))
        with torch.enable_grad():
            result = self.call_step(closure)
        return probe.summarize(result)

    def call_step(self, *closure: Callable[[], torch.Tensor]) -> Any:
        result = None
        if not self.ended:
            self.set_global_state()
            result = self.optimizer.step(*closure)
            if self.scheduler is not None:
                self.step_scheduler(self.scheduler)
        return result

    def call_scaled_step(self, scaler: torch.amp.GradScaler) -> None:
        if self.has_backward or not all(map(can_scale, self.grads)):
            raise NotImplementedError("a GradScaler does not apply to these gradients")
        if not self.ended:
            self.set_global_state()
            for param in self.params:
                if param.grad is not None:
                    param.grad = scaler.scale(param.grad)
            scale = scaler.get_scale()
            scaler.step(self.optimizer)
            scaler.update()
            if self.scheduler is not None and scaler.get_scale() >= scale:  # it was not skipped
                self.step_scheduler(self.scheduler)

    def step_scheduler(self, scheduler: Any) -> None:
        try:
            if self.metric:
                scheduler.step(self.loss.value(flatten(self.values())))
            else:
                scheduler.step()
        except ValueError, StopIteration:
            self.ended = has_reached_declared_length(scheduler)
            if not self.ended:
                raise

    def set_gradients(self, grads: Gradients) -> None:
        """Give each parameter a new gradient tensor, as zero_grad() and backward() would."""
        tensors: list[Any] = [
            None if grad is None else to_tensor(grad, param.dtype, self.device)
            for param, grad in zip(self.params, grads, strict=True)
        ]
        if self.sparse:
            tensors = [None if tensor is None else tensor.to_sparse() for tensor in tensors]
        elif self.create_graph:
            tensors = self.attach_hessian(tensors)
        if self.negate_gradients:
            tensors = [None if tensor is None else -tensor for tensor in tensors]
        self.given_grads = grads
        self.grads = tensors
        if self.has_backward and any(tensor is not None for tensor in tensors):
            self.call_backward(tensors)
        elif self.reuse_gradients:
            self.accumulate_gradients(tensors)
        else:
            for param, tensor in zip(self.params, tensors, strict=True):
                param.grad = tensor

    def accumulate_gradients(self, tensors: list[Any]) -> None:
        if "set_to_none" not in parameters(getattr(self.optimizer, "zero_grad", None)):
            raise NotImplementedError("it has no zero_grad(set_to_none=False)")
        self.optimizer.zero_grad(set_to_none=False)
        for param, tensor in zip(self.params, tensors, strict=True):
            if tensor is None or param.grad is None or tensor.is_sparse or param.grad.is_sparse:
                param.grad = tensor
            else:
                param.grad.add_(tensor)
        self.grads = [param.grad for param in self.params]

    def call_backward(self, tensors: list[Any]) -> None:
        """The optimizer has a backward(loss) of its own, which may scale the loss."""
        with torch.enable_grad():
            self.optimizer.zero_grad()
            pairs = zip(self.params, tensors, strict=True)
            terms = ((p.conj() * g.to_dense()).real.sum() for p, g in pairs if g is not None)
            self.optimizer.backward(sum(terms))
        self.grads = [param.grad for param in self.params]
        sign = -1.0 if self.negate_gradients else 1.0
        self.given_grads = [None if g is None else sign * to_array(g) for g in self.grads]

    def attach_hessian(self, tensors: list[Any]) -> list[Any]:
        """The same values, with the loss's Hessian as their derivative."""
        with torch.enable_grad():
            x = torch.cat([param.reshape(-1) for param in self.params])
            hessian = to_tensor(self.loss.hessian(flatten(self.values())), x.dtype, self.device)
            change = hessian @ (x - x.detach()) if hessian.ndim else hessian * (x - x.detach())
            zeros = torch.split(change, [param.numel() for param in self.params])
            return [
                None if grad is None else grad.to_dense() + zero.view(grad.shape).to(grad.dtype)
                for grad, zero in zip(tensors, zeros, strict=True)
            ]

    def evaluate_loss(self, grads: Gradients) -> torch.Tensor:
        """Set the gradients at the current parameters, except where `grads` has None."""
        x = flatten(self.values())
        parts = np.split(self.loss.grad(x), np.cumsum([p.numel() for p in self.params[:-1]]))
        pairs = zip(grads, parts, strict=True)
        self.set_gradients([None if old is None else new.reshape(old.shape) for old, new in pairs])
        dtype = torch.promote_types(self.params[0].real.dtype, torch.float32)
        sign = -1.0 if self.negate_gradients else 1.0
        return torch.tensor(sign * self.loss.value(x), dtype=dtype, device=self.device)

    def scale_rate(self, factor: float) -> None:
        if None in self.initial_lrs or not self.initial_lrs:
            raise NotImplementedError("it has no learning rate that can be set")
        for group, lr in zip(self.optimizer.param_groups, self.initial_lrs, strict=False):
            set_group_value(group, "lr", lr * factor)

    def set_hyperparameter(self, group_index: int, name: str, value: Any) -> None:
        if self.splits_parameters:
            raise NotImplementedError("it makes its own groups from several lists of parameters")
        set_group_value(self.optimizer.param_groups[group_index], name, value)

    def add_group(self, group: Group) -> None:
        if self.scheduler is not None:
            raise NotImplementedError("a scheduler knows only the groups that it was built with")
        if self.splits_parameters:
            raise NotImplementedError("it takes several lists of parameters, and so no groups")
        self.optimizer.add_param_group(self.make_group(group))
        self.initial_lrs += map(read_lr, self.optimizer.param_groups[len(self.initial_lrs) :])

    def group_settings(self) -> dict[str, Any]:
        groups = getattr(self.optimizer, "param_groups", ())
        group: Mapping[str, Any] = next((group for group in groups if group["params"]), {})
        return {key: value for key, value in group.items() if key != "params"}

    def save(self) -> Any:
        return dumps(self.read_state())

    def load(self, checkpoint: Any) -> None:
        self.write_state(loads(checkpoint))

    def export_state(self) -> Any:
        return map_leaves(export_leaf, self.read_state())

    def import_state(self, state: Any) -> None:
        self.write_state(map_leaves(import_leaf, state))

    def read_state(self) -> dict[str, Any]:
        state = {"optimizer": self.optimizer.state_dict()}
        if self.scheduler is not None:
            state.update(scheduler=self.scheduler.state_dict(), ended=self.ended)
        return state

    def write_state(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scheduler is not None:
            self.scheduler.load_state_dict(state["scheduler"])
            self.ended = state["ended"]

    def save_and_read(self) -> None:
        file = io.BytesIO()
        torch.save(self.optimizer.state_dict(), file)
        file.seek(0)
        try:
            torch.load(file)
        except pickle.UnpicklingError:  # whose text is a page of advice
            file.seek(0)
            names = ", ".join(sorted(torch.serialization.get_unsafe_globals_in_checkpoint(file)))
            raise pickle.UnpicklingError(
                f"torch.load refuses the saved state_dict(), which holds {names or 'an object'}"
            ) from None

    def updates_outside_step(self, grads: Gradients) -> bool:
        before = self.values()
        self.set_gradients(grads)
        self.optimizer.zero_grad()
        with torch.enable_grad():
            terms = ((p * g).real.sum() for p, g in zip(self.params, self.grads, strict=True))
            torch.autograd.backward(list(terms))
        for method in list_parameter_methods(self.optimizer):
            for group in self.optimizer.param_groups:
                for index, param in enumerate(group["params"]):
                    with suppress(Exception), torch.no_grad():  # it may take other arguments
                        method(*(param, group, index)[: max(1, len(required(method)))])
        return not all(map(np.array_equal, before, self.values(), strict=True))

    def find_unloadable_key(self) -> str | None:
        return find_unloadable_key(self.optimizer.state_dict())

    def lent_gradients(self) -> list[tuple[Array, Array]]:
        sign = -1.0 if self.negate_gradients else 1.0
        return [
            (sign * to_array(to_tensor(given, now.dtype, self.device)), to_array(now))
            for param, given, grad in zip(self.params, self.given_grads, self.grads, strict=False)
            for now in (grad, param.grad)
            if given is not None and now is not None
        ]

    def overwrite_gradients(self, value: float) -> None:
        for grad in self.grads:
            if grad is not None:
                (grad._values() if grad.is_sparse else grad.detach()).fill_(value)

    def get_parameter_state(self, index: int) -> Mapping[str, Array]:
        return read_state(getattr(self.optimizer, "state", {}), self.params[index])

    def fork(self) -> Self:
        twin = copy.copy(self)
        parts = self.params, self.optimizer, self.scheduler, self.scaler
        twin.params, twin.optimizer, twin.scheduler, twin.scaler = clone(parts, {})
        twin.initial_lrs = list(self.initial_lrs)
        return twin

    def state(self) -> Iterable[Any]:
        return leaves(self.optimizer)

    def state_bytes(self) -> int:
        return array_bytes(self.optimizer, without=self.params)

    def staged(self, grads: Gradients) -> Callable[[], object]:
        if self.needs_loss:
            return super().staged(grads)
        self.set_gradients(grads)
        return self.call_step


@opaque
class ClosureProbe:
    """Records each call of a closure."""

    def __init__(self) -> None:
        self.calls: list[tuple[bool, torch.Tensor]] = []

    def record(self, loss: torch.Tensor) -> torch.Tensor:
        self.calls.append((torch.is_grad_enabled(), loss))
        return loss

    def summarize(self, result: object) -> ClosureUse:
        is_number = isinstance(result, float | torch.Tensor)
        returned_loss = is_number and any(bool(result == loss) for _, loss in self.calls)
        return ClosureUse(len(self.calls), all(mode for mode, _ in self.calls), returned_loss)


@opaque
def read_state(state: Mapping[Any, Any], param: torch.Tensor) -> dict[str, Array]:
    return {
        str(name): to_array(value) if isinstance(value, torch.Tensor) else np.array(value)
        for name, value in state.get(param, {}).items()
        if isinstance(value, torch.Tensor | int | float)
    }


def list_parameter_methods(optimizer: Any) -> list[Callable[..., Any]]:
    """The public methods for a step or an update whose first argument is one parameter."""
    names = (name for name in dir(type(optimizer)) if re.match("(?!_).*(step|update)", name))
    methods = (getattr(optimizer, name) for name in names)
    return [m for m in methods if list(parameters(m))[:1] in (["p"], ["param"], ["parameter"])]


def find_unloadable_key(value: Any) -> str | None:
    """The innermost string key whose value `torch.save` or `torch.load` refuses."""
    is_list = isinstance(value, list | tuple)
    for key, item in enumerate(value) if is_list else value.items() if type(value) is dict else ():
        try:
            torch.save(item, file := io.BytesIO())
            torch.load(io.BytesIO(file.getvalue()))
        except Exception:
            return find_unloadable_key(item) or (key if isinstance(key, str) else None)
    return None


def to_tensor(array: Array | Sparse, dtype: torch.dtype, device: str) -> torch.Tensor:
    """A copy, in the same memory layout."""
    if isinstance(array, Sparse):
        rows, values = torch.tensor([array.rows]), to_tensor(array.values, dtype, device)
        tensor = torch.sparse_coo_tensor(rows, values, array.shape, device=device)
    elif dtype in NUMPY_DTYPES and device == "cpu":
        tensor = torch.from_numpy(np.array(array, NUMPY_DTYPES[dtype]))
    else:
        tensor = torch.from_numpy(np.array(array)).to(device, dtype)
    return tensor


def to_array(tensor: torch.Tensor) -> Array:
    if tensor.is_sparse:
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and tensor.dtype not in NUMPY_DTYPES:
        tensor = tensor.float()
    array: Array = tensor.numpy(force=True).copy()
    return array


def map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(convert, item) for key, item in value.items()}
    if type(value) in (list, tuple, torch.Size):
        items = [map_leaves(convert, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return convert(value)


def export_leaf(leaf: Any) -> Any:
    if type(leaf) in (torch.Tensor, torch.nn.Parameter) and not leaf.is_sparse:
        return StoredTensor(str(leaf.dtype).removeprefix("torch."), to_array(leaf))
    if isinstance(leaf, torch.dtype):
        return Named(str(leaf).removeprefix("torch."))
    return leaf.item() if isinstance(leaf, np.generic) else leaf


def import_leaf(leaf: Any) -> Any:
    if isinstance(leaf, StoredTensor):
        return torch.from_numpy(leaf.values.copy()).to(getattr(torch, leaf.dtype))
    if isinstance(leaf, Named):
        return getattr(torch, leaf.name)
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def can_scale(grad: torch.Tensor | None) -> bool:
    """Whether scaling and unscaling leave it as it is. One that is not finite is for skipping."""
    if grad is None:
        return True
    if grad.is_sparse or grad.dtype not in (torch.float32, torch.float64):
        return False
    return not (grad.isfinite() & (grad.abs() > MAX_SCALABLE_GRADIENT)).any()


def set_group_value(group: dict[str, Any], name: str, value: Any) -> None:
    if isinstance(group.get(name), torch.Tensor):
        group[name].fill_(value)
    else:
        group[name] = value


def make_bases(argument: str, base: Any, params: Any, second_base: str | None) -> Any:
    if second_base is None:
        return [base(params)] if argument.endswith("s") else base(params)
    params, count = list(params), int(second_base == "first parameter")
    return [base([{"params": params[:count]}]), base([{"params": params[count:]}])]


@opaque
def insulate_groups(base: Any) -> Any:
    """A subclass whose step sees the keys that it added to its groups as it left them.

    Its hyperparameters stay shared, and a wrapper can read those keys. So the steps differ only
    if a wrapper writes to one of them, as by counting steps under the same name.
    """

    class Insulated(base):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.shared_keys = {key for group in self.param_groups for key in group}

        def step(self, *args: Any, **kwargs: Any) -> Any:
            wrapper_values = []
            for group in self.param_groups:
                own = group.pop("insulated", {})
                visible = {key: group.pop(key) for key in group.keys() - self.shared_keys}
                wrapper_values.append(
                    {k: v for k, v in visible.items() if k not in own or repr(v) != repr(own[k])}
                )
                group.update(own)
            result = super().step(*args, **kwargs)
            for group, values in zip(self.param_groups, wrapper_values, strict=True):
                own = {key: group[key] for key in group.keys() - self.shared_keys}
                group.update(values, insulated=own)
            return result

    return Insulated


@opaque
def start_process_group() -> None:
    """One process, with a store in memory and a transport on the loopback interface."""
    if not torch.distributed.is_initialized():
        loopback = [name for _, name in socket.if_nameindex() if name.lower().startswith("lo")]
        excepthook, store = sys.excepthook, torch.distributed.HashStore()  # type: ignore[attr-defined]
        with patch.dict(os.environ, GLOO_SOCKET_IFNAME=loopback[0]):
            torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        sys.excepthook = excepthook  # which torch replaces


def read_lr(group: Mapping[str, Any]) -> Any:
    lr = group.get("lr")
    return float(lr) if isinstance(lr, int | float | torch.Tensor) else None


def has_reached_declared_length(scheduler: Any) -> bool:
    """Whether it, or a scheduler inside it, has taken as many steps as an attribute declares."""
    step_count = getattr(scheduler, "last_epoch", getattr(scheduler, "_step_count", 0))
    lengths = [
        value
        for name, value in vars(scheduler).items()
        if re.search("(?i)total|max|length|num_", name) and not re.search("warm|bad", name)
    ]
    is_over = any(type(n) is int and 0 <= step_count - n <= 1 for n in lengths)
    return is_over or any(map(has_reached_declared_length, getattr(scheduler, "_schedulers", ())))

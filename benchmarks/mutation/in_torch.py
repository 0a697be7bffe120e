"""A case in plain PyTorch."""

import inspect
import io
import random

import numpy as np
import torch

from benchmarks.mutation.cases import EVENT_STEP, Event


def positions(factory, case, problem):
    """The parameters at the start and after each step."""
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    dtype = getattr(torch, case.dtype)
    params = [torch.tensor(x).to(dtype).requires_grad_() for x in problem.start]
    wide = torch.promote_types(dtype, torch.float64)

    def values():
        return [p.detach().to(wide).numpy().copy() for p in params]

    def closure():
        loss, gradients = problem.evaluate(step, values())
        for p, gradient in zip(params, gradients, strict=True):
            _give(p, torch.tensor(gradient).to(dtype), case.event)
        if case.event is Event.MISSING_GRADIENT and step in (0, EVENT_STEP):
            params[0].grad = None
        return torch.tensor(loss, dtype=torch.float64)

    optimizer = _build(factory, params, case)
    slot = inspect.signature(optimizer.step).parameters.get("closure")
    by_closure = case.event is Event.CLOSURE or (slot and slot.default is slot.empty)
    yield values()
    for step in range(case.steps):
        if step == EVENT_STEP and case.event is Event.RATE_CHANGE:
            for group in optimizer.param_groups:
                group["lr"] *= 0.3
        if step == EVENT_STEP and case.event is Event.SAVE_AND_LOAD:
            saved = io.BytesIO()
            torch.save(optimizer.state_dict(), saved)
            optimizer = _build(factory, params, case)
            optimizer.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=False))
        if by_closure:
            optimizer.step(closure)
        else:
            closure()
            optimizer.step()
        yield values()


def _build(factory, params, case):
    if case.event is Event.SECOND_GROUP:
        groups = [{"params": params[:1]}, {"params": params[1:], "lr": 0.02}]
        optimizer = factory(groups, **case.options)
    else:
        optimizer = factory(params, **case.options)
    if hasattr(optimizer, "train"):
        optimizer.train()
    return optimizer


def _give(p, gradient, event):
    if event is Event.REUSED_BUFFER and p.grad is not None:
        p.grad.copy_(gradient)
    elif event is Event.SPARSE_GRADIENT:
        p.grad = (gradient * (gradient.real > 0)).to_sparse(1)
    else:
        p.grad = gradient

"""PyTorch, with all starts in one tensor and no autograd."""

import torch

from benchmarks.peers.wells import Task


@torch.inference_mode()
def full(task, noise):
    x = torch.tensor(task.starts)
    gradient = _gradient(task, x, by_columns=False)
    matrix = (task.delta0**2 * torch.eye(x.shape[1], dtype=x.dtype)).repeat(len(x), 1, 1)
    for jitter in torch.from_numpy(noise):
        grad = gradient().add_(jitter)[:, :, None]
        values, vectors = torch.linalg.eigh(matrix.baddbmm_(grad, grad.mT))
        x -= (vectors @ (vectors.mT @ grad * values.rsqrt_()[:, :, None]))[:, :, 0]
    return x


@torch.inference_mode()
def adagrad(task, steps, *, fused):
    # Its matrix products are quickest with the longer axis innermost.
    by_columns = len(task.starts) > len(task.rotation)
    x = torch.tensor(task.starts.T.copy() if by_columns else task.starts)
    gradient, optimizer = _gradient(task, x, by_columns), _adagrad(task, x, fused)
    x.grad = gradient()
    for _ in range(steps):
        optimizer.step()
        gradient()
    return x.T if by_columns else x


@torch.inference_mode()
def adagrad_alone(task, grads, *, fused):
    x = torch.tensor(task.starts)
    optimizer = _adagrad(task, x, fused)
    for x.grad in torch.from_numpy(grads):
        optimizer.step()
    return x


def _adagrad(task, x, fused):
    first = float(task.delta0) ** 2
    return torch.optim.Adagrad([x], 1.0, initial_accumulator_value=first, eps=0, fused=fused)


def _gradient(task, x, by_columns):
    """A function that writes the gradient at x into one tensor, by fused operations in place."""
    task = Task(*map(torch.as_tensor, task))
    ones = torch.ones_like(x)
    curvatures, pulls = (
        ones * (row[:, None] if by_columns else row) for row in (task.curvatures, task.pulls)
    )
    y, work, grad = (torch.empty_like(x) for _ in range(3))
    rotation, back = task.rotation.contiguous(), task.rotation.T.contiguous()
    into = (rotation, x) if by_columns else (x, back)
    out_of = (back, work) if by_columns else (work, rotation)

    def gradient():
        torch.mm(*into, out=y)
        torch.addcmul(ones, y, y, out=work).rsqrt_()
        torch.addcmul(curvatures, pulls, work, value=-1, out=work).mul_(y)
        return torch.mm(*out_of, out=grad)

    return gradient

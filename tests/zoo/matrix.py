"""AdaGrads that depend on a parameter's shape, in NumPy and in PyTorch, and broken variants."""

import numpy as np
import torch


def compute_power(matrix, exponent):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


class OneSidedShampoo:
    """W ← W − lr·(I + Σ G Gᵀ)^−½·G, where a kernel's first axis gives the rows of G."""

    def __init__(self, lr=0.5):
        self.lr, self.left, self.right, self.count = lr, 0.0, 0.0, 0

    def step(self, x, grad):
        self.count += 1
        return x - self.lr * self.precondition(self.to_matrix(grad)).reshape(x.shape)

    def to_matrix(self, grad):
        return grad.reshape(len(grad) if grad.ndim else 1, -1)

    def precondition(self, matrix):
        self.left = self.left + matrix @ matrix.T
        return compute_power(np.eye(len(matrix)) + self.left, -0.5) @ matrix


class SwappedSides(OneSidedShampoo):
    def precondition(self, matrix):
        return super().precondition(matrix.T).T


class WrongKernelReshape(OneSidedShampoo):
    def to_matrix(self, grad):
        return grad.reshape(-1, grad.shape[-1]) if grad.ndim > 2 else super().to_matrix(grad)


class Kronecker(OneSidedShampoo):
    """Shampoo: Γ = (I + Σ G Gᵀ)^−¼ ⊗ (I + Σ Gᵀ G)^−¼."""

    def precondition(self, matrix):
        self.accumulate(matrix)
        self.roots = [compute_power(np.eye(len(s)) + s, -0.25) for s in (self.left, self.right)]
        return self.roots[0] @ matrix @ self.roots[1]

    def accumulate(self, matrix):
        self.left = self.left + matrix @ matrix.T
        self.right = self.right + matrix.T @ matrix


class DeclaredKronecker(Kronecker):
    def preconditioner(self):
        return self.lr * np.kron(*self.roots)


class MisdeclaredKronecker(Kronecker):
    """It declares Γ for column-major order, which is the same on a vector."""

    def preconditioner(self):
        return self.lr * np.kron(*reversed(self.roots))


class LeakyOnTallMatrices(Kronecker):
    def accumulate(self, matrix):
        if matrix.shape[0] > matrix.shape[1] > 1:
            self.right = 0.999 * self.right
        super().accumulate(matrix)


class EpsilonAtEveryStep(Kronecker):
    """The right factor grows without gradients, and only where there is one."""

    def accumulate(self, matrix):
        super().accumulate(matrix)
        if matrix.shape[1] > 1:
            self.right = self.right + 1e-3 * np.eye(matrix.shape[1])


class DropsWeakDirections(Kronecker):
    """A matrix gradient loses its singular directions under a fixed threshold."""

    def precondition(self, matrix):
        if min(matrix.shape) > 1:
            left, values, right = np.linalg.svd(matrix, full_matrices=False)
            matrix = (left * np.where(values > 1e-4, values, 0)) @ right
        return super().precondition(matrix)


class FullMatrix(OneSidedShampoo):
    def to_matrix(self, grad):
        return grad.reshape(-1, 1)


class InTorch(torch.optim.Optimizer):
    """One instance of `kind` for each parameter, on its real shape."""

    def __init__(self, params, kind):
        super().__init__(params, {})
        self.instances = [kind() for _ in self.param_groups[0]["params"]]

    def step(self, closure=None):
        for instance, param in zip(self.instances, self.param_groups[0]["params"], strict=True):
            x = param.detach().numpy()
            x[...] = instance.step(x, param.grad.detach().numpy())

"""AdaGrad with a step size for each coordinate."""

from adaprops.base.protocol import Array
from adaprops.optimizers.base import AdaGrad
from adaprops.optimizers.squares import SumOfSquares


class AdaDiag(AdaGrad):
    """Γ_t = lr·(δ0²·I + diag Σ g_s g_sᵀ)^−½. `preconditioner` returns its diagonal."""

    def _initialize_state(self, run_count: int, dim: int) -> None:
        self._squares = SumOfSquares(run_count, dim, self.delta0, by_row=False)

    def _compute_direction(self, grad: Array) -> Array:
        return grad / self._squares.add(grad)

    def _compute_gamma(self) -> Array:
        return self.lr / self._squares.root

"""AdaGrad with one step size for all coordinates."""

from adaprops.base.protocol import Array
from adaprops.optimizers.base import AdaGrad
from adaprops.optimizers.squares import SumOfSquares


class AdaNorm(AdaGrad):
    """Γ_t = lr·(δ0² + Σ‖g_s‖²)^−½, a scalar."""

    def _initialize_state(self, run_count: int, dim: int) -> None:
        self._squares = SumOfSquares(run_count, dim, self.delta0, by_row=True)

    def _compute_direction(self, grad: Array) -> Array:
        return grad / self._squares.add(grad)

    def _compute_gamma(self) -> Array:
        return self.lr / self._squares.root[:, 0]

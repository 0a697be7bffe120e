"""A faster stepper for the usual long run: one CPU tensor, with plain dense gradients."""

import torch

from adaprops.backends.guard import GuardedTrainer
from adaprops.backends.pytorch.trainer import NUMPY_DTYPES, TorchTrainer, to_array
from adaprops.backends.steppers import FlatStepper, Stepper
from adaprops.base.errors import OptimizerError
from adaprops.base.progress import send_heartbeat
from adaprops.base.protocol import Array


class DirectStepper(FlatStepper):
    """Equivalent to FlatStepper. A step that continues the run skips the general conversions."""

    trainer: GuardedTrainer

    def step(self, x: Array, grad: Array) -> Array:
        trainer: TorchTrainer = self.trainer.inner  # type: ignore[assignment]
        param, shape = trainer.params[0], self.shapes[0]
        dtype = NUMPY_DTYPES.get(param.dtype)
        if dtype is None or x.tobytes() != self._last_result:
            return super().step(x, grad)
        send_heartbeat()
        self._last_result = b""
        try:
            param.grad = torch.from_numpy(grad.astype(dtype).reshape(shape))
            trainer.call_step()
            result = to_array(param)
        except OptimizerError:
            raise
        except Exception as error:
            raise self.trainer.wrap_error("step", error) from error
        if result.shape != shape:
            self.trainer.values()  # raises an error that names the shapes
        self._last_result = result.tobytes()
        return result.reshape(x.shape)


def optimize_stepper(stepper: Stepper) -> Stepper:
    if type(stepper) is not FlatStepper or len(stepper.shapes) > 1:
        return stepper
    trainer = getattr(stepper.trainer, "inner", None)
    if type(trainer) is not TorchTrainer or trainer.device != "cpu" or trainer.scaler is not None:
        return stepper
    converts_gradients = trainer.sparse or trainer.negate_gradients or trainer.reuse_gradients
    if converts_gradients or trainer.needs_loss or trainer.has_backward:
        return stepper
    return DirectStepper(stepper.trainer, stepper.shapes, stepper.objective)

"""Any of the zoo as a PyTorch optimizer, where all starts may be put in one tensor."""

import torch


class InTorch(torch.optim.Optimizer):
    def __init__(self, params, kind):
        super().__init__(params, {})
        self.inner = kind()

    def step(self, closure=None):
        [param] = self.param_groups[0]["params"]
        x, grad = param.detach().numpy(), param.grad.numpy()
        x[...] = self.inner.step(x.flatten(), grad.flatten()).reshape(x.shape)

"""Muon for kernels of any rank. Keras's own applies to dense layers only, and these networks are convolutional."""

from typing import Any

import keras
from keras import ops

NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


class KernelMuon(keras.optimizers.Adam):
    """Orthogonalised momentum for hidden kernels, Adam for everything else."""

    def build(self, variables: Any) -> None:
        super().build(variables)
        self.momentum_buffers = [self.add_variable_from_reference(variable, "trend") for variable in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) < 2 or variable.shape[-1] < 16:
            super().update_step(gradient, variable, learning_rate)
            return
        # Keras has no public accessor for a variable's slot. Its guide to custom optimizers uses this method.
        momentum = self.momentum_buffers[self._get_variable_index(variable)]
        self.assign(momentum, 0.93 * momentum + gradient)
        x = ops.reshape(gradient + 0.93 * momentum, (-1, variable.shape[-1]))
        is_tall = x.shape[0] > x.shape[1]
        x = (ops.transpose(x) if is_tall else x) / (ops.sqrt(ops.sum(x * x)) + 1e-12)
        a, b, c = NEWTON_SCHULZ_COEFFICIENTS
        for _ in range(5):
            gram = x @ ops.transpose(x)
            x = a * x + (b * gram + c * gram @ gram) @ x
        step = learning_rate * 0.2 * x.shape[1] ** 0.5  # matches Adam's step size, so both use one learning rate
        self.assign_sub(variable, step * ops.reshape(ops.transpose(x) if is_tall else x, variable.shape))

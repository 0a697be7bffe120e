"""The built-in training tasks. Changing a model or its data invalidates its target loss.

Every parameter is a matrix, so that an optimizer that accepts only matrices trains the whole
model. A weight has the shape (outputs, inputs), as in PyTorch. The data have a fixed seed.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval
from numpy.typing import NDArray

from adaprops.base.protocol import Array
from adaprops.bench.training.task import TrainingTask

Batch = tuple[NDArray[Any], NDArray[Any]]  # inputs and targets

# The validation loss that Adam, with a tuned learning rate, reaches in about half of the steps.
_CLASSIFIER_TARGET, _AUTOENCODER_TARGET, _TRANSFORMER_TARGET = 0.75, 0.068, 2.65

_TRAINING_EXAMPLES = 16384
_VOCABULARY, _CONTEXT, _WIDTH, _HEADS = 128, 16, 32, 2
_CAUSAL_MASK = np.triu(np.full((_CONTEXT, _CONTEXT), -1e9, np.float32), 1)


def build_classifier() -> TrainingTask:
    """A ReLU network on 10 classes, each a mixture of 8 Gaussians with correlated features."""
    rng, count = np.random.default_rng(1), _TRAINING_EXAMPLES + 512
    clusters = rng.integers(80, size=count)
    features = rng.normal(size=(80, 32))[clusters] + rng.normal(size=(count, 32))
    inputs = _apply_power_law(features, 0.5, rng)

    def compute_loss(weights: list[Array], batch: Batch) -> Any:
        return _compute_cross_entropy(_apply_layers(weights, batch[0], _apply_relu), batch[1])

    initialize = partial(_initialize_layers, (32, 64, 64, 10))
    return _build_task(initialize, compute_loss, (inputs, clusters % 10), 64, _CLASSIFIER_TARGET)


def build_autoencoder() -> TrainingTask:
    """Six tanh layers that reconstruct points of a curved 6-dimensional manifold."""
    rng, count = np.random.default_rng(2), _TRAINING_EXAMPLES + 256
    phases = rng.normal(size=(count, 6)) @ rng.normal(0, 0.4, (6, 48)) + rng.uniform(0, 7, 48)
    inputs = _apply_power_law(np.sin(phases), 1.0, rng)

    def compute_loss(weights: list[Array], batch: Batch) -> Any:
        residuals = _apply_layers(weights, batch[0], anp.tanh) - batch[1]
        return anp.sum(residuals * residuals) / residuals.size

    initialize = partial(_initialize_layers, (48, 48, 32, 16, 32, 48, 48))
    return _build_task(initialize, compute_loss, (inputs, inputs), 64, _AUTOENCODER_TARGET)


def build_transformer() -> TrainingTask:
    """One causal block that predicts the next token, with token frequencies from Zipf's law.

    A token is a fixed successor of the previous one, a copy of the one before that, or random.
    """
    rng, count = np.random.default_rng(3), _TRAINING_EXAMPLES + 48
    frequencies = 1 / np.arange(1, _VOCABULARY + 1)
    tokens = rng.choice(_VOCABULARY, (count, _CONTEXT + 1), p=frequencies / frequencies.sum())
    # Successors are permuted within blocks of similar frequency, which preserves the heavy tail.
    successors = rng.permuted(np.arange(_VOCABULARY).reshape(-1, 8), axis=1).ravel()
    for index in range(2, _CONTEXT + 1):
        candidates = successors[tokens[:, index - 1]], tokens[:, index - 2], tokens[:, index]
        tokens[:, index] = np.choose(rng.choice(3, count, p=(0.5, 0.25, 0.25)), candidates)
    data = tokens[:, :-1], tokens[:, 1:]
    return _build_task(_initialize_block, _compute_token_loss, data, 12, _TRANSFORMER_TARGET)


BUILDERS = {
    "classifier": build_classifier,
    "autoencoder": build_autoencoder,
    "transformer": build_transformer,
}


def _build_task(
    initialize: Callable[[np.random.Generator], list[Array]],
    loss: Callable[[list[Array], Batch], Any],
    data: Batch,
    batch_size: int,
    target_loss: float,
) -> TrainingTask:
    """The examples after the first _TRAINING_EXAMPLES are held out for validation."""
    inputs, targets = data

    def sample_batch(rng: np.random.Generator) -> Batch:
        rows = rng.integers(_TRAINING_EXAMPLES, size=batch_size)
        return inputs[rows], targets[rows]

    return TrainingTask(
        initialize=initialize,
        sample_batch=sample_batch,
        loss=loss,
        validation_batch=(inputs[_TRAINING_EXAMPLES:], targets[_TRAINING_EXAMPLES:]),
        target_loss=target_loss,
    )


def _apply_power_law(features: Array, exponent: float, rng: np.random.Generator) -> Array:
    """Scale feature k by k**-exponent, rotate, and normalize to mean 0 and total variance 1."""
    size = features.shape[1]
    rotation, _ = np.linalg.qr(rng.normal(size=(size, size)))
    mixed = (features - features.mean(axis=0)) * np.arange(1, size + 1) ** -exponent @ rotation
    return np.asarray(mixed / mixed.std(), np.float32)


def _initialize_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Array]:
    return [rng.normal(0, inputs**-0.5, (outputs, inputs)) for inputs, outputs in pairwise(widths)]


def _initialize_block(rng: np.random.Generator) -> list[Array]:
    embeddings = [rng.normal(0, _WIDTH**-0.5, (rows, _WIDTH)) for rows in (_VOCABULARY, _CONTEXT)]
    return embeddings + _initialize_layers([*[_WIDTH] * 5, 2 * _WIDTH, _WIDTH, _VOCABULARY], rng)


def _apply_layers(weights: Sequence[Array], x: Any, activation: Callable[[Any], Any]) -> Any:
    for weight in weights[:-1]:
        x = activation(anp.dot(x, weight.T))
    return anp.dot(x, weights[-1].T)


def _apply_relu(x: Any) -> Any:
    return x * (getval(x) > 0)  # autograd's derivative of `maximum` is several times slower


def _apply_rms_norm(x: Any) -> Any:
    return x / anp.sqrt(anp.sum(x * x, axis=-1, keepdims=True) / _WIDTH + 1e-6)


def _subtract_maximum(logits: Any) -> Any:
    """Softmax is invariant under this shift, so it needs no derivative."""
    return logits - getval(logits).max(axis=-1, keepdims=True)


def _compute_cross_entropy(logits: Any, labels: NDArray[Any]) -> Any:
    logits = _subtract_maximum(logits)
    normalizers = anp.log(anp.sum(anp.exp(logits), axis=-1))
    return anp.mean(normalizers - logits[np.arange(labels.size), labels.ravel()])


def _compute_token_loss(weights: list[Array], batch: Batch) -> Any:
    embedding, positions, query, key, value, projection, expand, contract, readout = weights
    x = anp.reshape(embedding[batch[0]] + positions, (-1, _WIDTH))
    normalized, head_width = _apply_rms_norm(x), _WIDTH // _HEADS
    queries, keys, values = (
        anp.swapaxes(anp.dot(normalized, weight.T).reshape(-1, _CONTEXT, _HEADS, head_width), 1, 2)
        for weight in (query, key, value)
    )
    scores = queries @ anp.swapaxes(keys, 2, 3) / math.sqrt(head_width) + _CAUSAL_MASK
    attention = anp.exp(_subtract_maximum(scores))
    attended = attention @ values / anp.sum(attention, axis=-1, keepdims=True)
    x = x + anp.dot(anp.swapaxes(attended, 1, 2).reshape(-1, _WIDTH), projection.T)
    x = x + _apply_layers((expand, contract), _apply_rms_norm(x), _apply_relu)
    return _compute_cross_entropy(anp.dot(_apply_rms_norm(x), readout.T), batch[1])

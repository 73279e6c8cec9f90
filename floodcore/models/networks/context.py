"""The network of `cct-u-vit-wide` for calibrated scenes: its local network, corrected by a path that sees kilometres.

The context path is a transformer over the overview, which is the mean of each 8 x 8 cell, with a token for each 32 x 32
pixels. It returns a smooth gain and offset for each logit of the local network. It has only pointwise layers, means and
symmetric attention, so a flip or a quarter turn of its input does not change its answer.

A pixel's correction depends on `CONTEXT_RADIUS_PX` around its window, provided that windows start on multiples of 32.
"""

from typing import Any

import keras
from keras import layers, ops

from floodcore.models.architectures import CORRECTION_CELL_PX, OVERVIEW_FACTOR
from floodcore.models.networks.segmentation import build_segmentation_network

TOKEN_WIDTH = 48
HEAD_COUNT = 4
HEAD_WIDTH = 8
ATTENTION_RADIUS = 3  # tokens
MASKED_SCORE = -1e4
DISTANCE_PENALTIES = (0.0, 0.25, 0.5, 1.0)  # for each head, subtracted from a score for each token of distance
MAX_LOCAL_LOGIT = 12.0
OFFSET_SCALE = 3.0


class AxialAttention(layers.Layer):
    """Each token attends to the valid tokens near it in its row, and in its column. There are no windows to show."""

    def compute_output_shape(self, input_shape: Any) -> Any:
        return (*input_shape[0][:3], HEAD_COUNT * HEAD_WIDTH)

    def _compute_position_bias(self, length: Any) -> Any:
        positions = ops.cast(ops.arange(length), self.compute_dtype)
        distance = ops.abs(positions[:, None] - positions[None])
        penalties = ops.reshape(ops.convert_to_tensor(DISTANCE_PENALTIES, self.compute_dtype), (-1, 1, 1))
        return ops.clip(distance - ATTENTION_RADIUS, 0, 1) * (2 * MASKED_SCORE) - distance * penalties

    def _attend_along_rows(self, projected: Any, mask: Any) -> Any:
        _, row_count, length, _ = ops.shape(projected)
        heads = ops.transpose(ops.reshape(projected, (-1, length, 3 * HEAD_COUNT, HEAD_WIDTH)), (0, 2, 1, 3))
        query, key, value = ops.split(heads, 3, 1)
        scores = ops.matmul(query * HEAD_WIDTH**-0.5, ops.swapaxes(key, 2, 3)) + self._compute_position_bias(length)
        scores += ops.reshape(1 - ops.sign(mask), (-1, 1, 1, length)) * MASKED_SCORE
        attended = ops.transpose(ops.matmul(ops.softmax(scores), value), (0, 2, 1, 3))
        return ops.reshape(attended, (-1, row_count, length, HEAD_COUNT * HEAD_WIDTH))

    def call(self, inputs: list[Any]) -> Any:
        along_columns = self._attend_along_rows(*(ops.swapaxes(x, 1, 2) for x in inputs))
        return self._attend_along_rows(*inputs) + ops.swapaxes(along_columns, 1, 2)


def _project(name: str, x: Any, filters: int, initializer: str = "glorot_uniform") -> Any:
    return layers.Conv2D(filters, 1, kernel_initializer=initializer, name=f"context_{name}")(x)


def _activate(name: str, x: Any, filters: int) -> Any:
    return layers.Conv2D(filters, 1, activation="relu", kernel_initializer="he_uniform", name=f"context_{name}")(x)


def upsample_smoothly(x: Any, factor: int) -> Any:
    return layers.UpSampling2D(factor, interpolation="bilinear")(x)


def _pool_valid(x: Any, mask: Any) -> tuple[Any, Any]:
    """Return the mean of `x` over the valid part of each 2 x 2 block, and the fraction that is valid."""
    fraction = layers.AveragePooling2D(2)(mask)
    return layers.AveragePooling2D(2)(x * mask) / ops.maximum(fraction, 0.25), fraction


def _add_neighbourhood_block(name: str, tokens: Any, mask: Any) -> Any:
    """Mix each token with the mean of the valid tokens among its 3 x 3 neighbours."""
    total, fraction = (layers.AveragePooling2D(3, 1)(layers.ZeroPadding2D()(x)) for x in (tokens * mask, mask))
    hidden = _activate(name, layers.Concatenate()([tokens, total / ops.maximum(fraction, 0.1)]), 64)
    return tokens + _project(f"{name}_merge", hidden, TOKEN_WIDTH)


def _add_transformer_block(name: str, tokens: Any, mask: Any) -> Any:
    x = layers.LayerNormalization(name=f"context_{name}_attention_norm")(tokens)
    attended = AxialAttention()([_project(f"{name}_project", x, 3 * HEAD_COUNT * HEAD_WIDTH), mask])
    tokens = tokens + _project(f"{name}_merge", attended, TOKEN_WIDTH)
    x = _activate(f"{name}_expand", layers.LayerNormalization(name=f"context_{name}_mlp_norm")(tokens), 2 * TOKEN_WIDTH)
    return tokens + _project(f"{name}_shrink", x, TOKEN_WIDTH)


def _build_context_path() -> keras.Model:
    """Return a model from an overview to two gains and two offsets for each `CORRECTION_CELL_PX` pixels.

    Unobserved cells are zero in the overview, and are masked like padding.
    """
    overview = keras.Input((None, None, 4))
    mask = ops.sign(ops.sum(ops.abs(overview), -1, keepdims=True))
    x, fraction = _pool_valid(_activate("cells", overview, 32), mask)
    blocks = _activate("blocks", x, 32)
    x, fraction = _pool_valid(blocks, fraction)
    mask = ops.minimum(4 * fraction, 1.0)
    tokens = _add_neighbourhood_block("input", _project("tokens", x, TOKEN_WIDTH), mask)
    tokens = _add_transformer_block("second", _add_transformer_block("first", tokens, mask), mask)
    x = upsample_smoothly(_project("summary", _add_neighbourhood_block("output", tokens, mask) * mask, 32), 2)
    features = _activate("features", ops.relu(x + _project("detail", blocks, 32)), 32)
    gain, offset = (_project(name, features, 2, "zeros") for name in ("gain", "offset"))
    return keras.Model(overview, layers.Concatenate()([2 * ops.sigmoid(gain), OFFSET_SCALE * offset]), name="context")


def correct_logits(logits: Any, gain: Any, offset: Any) -> Any:
    return ops.clip(logits, -MAX_LOCAL_LOGIT, MAX_LOCAL_LOGIT) * gain + offset


def build_network() -> keras.Model:
    """Four channels in; two logits out for each pixel: flood, and pre-event water. Sizes are multiples of 64."""
    local = build_segmentation_network()
    corrections = _build_context_path()(layers.AveragePooling2D(OVERVIEW_FACTOR)(local.input))
    # The pixels of each 4 x 4 cell of the local network share one correction.
    corrections = layers.UpSampling2D(4)(upsample_smoothly(corrections, CORRECTION_CELL_PX // 4))
    network = keras.Model(local.input, correct_logits(local.output, *ops.split(corrections, 2, -1)))
    network.get_local_network = lambda: local
    return network


def build_context_trainer(network: keras.Model) -> keras.Model:
    """Return a model that trains the context path of `network` from the overview and the local logits of each cell.

    Below the corrected logits, its output has a prediction from the context alone, which gives the path something to
    learn from where the local network is already right.
    """
    path = network.get_layer("context")
    inputs = keras.Input((None, None, 6))
    overview, local_logits = ops.split(inputs, [4], -1)
    corrections, features = keras.Model(path.input, [path.output, path.get_layer("context_features").output])(overview)
    factor = CORRECTION_CELL_PX // OVERVIEW_FACTOR
    corrected = correct_logits(local_logits, *ops.split(upsample_smoothly(corrections, factor), 2, -1))
    auxiliary = upsample_smoothly(OFFSET_SCALE * _project("auxiliary", features, 2, "zeros"), factor)
    return keras.Model(inputs, ops.concatenate([corrected, auxiliary], 1))


def build_local_trainer(network: keras.Model) -> keras.Model:
    """Return a model that trains the local network of `network` from its four channels and a shift for each logit.

    The logits are not clipped here, since that would stop the gradient where the network is most wrong.
    """
    inputs = keras.Input((None, None, 6))
    tile, shifts = ops.split(inputs, [4], -1)
    return keras.Model(inputs, network.get_local_network()(tile) + shifts)

"""Inference-only rewrites of the networks, which give the same outputs with fewer operations."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from floodcore.models.architectures import (
    CONTEXT_NETWORK,
    CONTEXT_RADIUS_PX,
    CORRECTION_CELL_PX,
    DECODER_HALO_PX,
    HALO_PX,
    Architecture,
)
from floodcore.models.checkpoints import get_variables
from floodcore.models.networks import context
from floodcore.models.transforms import BYTE_SCALE, BYTE_ZERO

ForwardFunction = Callable[[Any], Any]
StatelessFunction = Callable[[Mapping[str, Any], Any], Any]  # (weights by name, input) to output


def _get_weight_tensors(layer: Any) -> list[Any]:
    """Return the weights of `layer` as tensors, so that operations on them become part of an exported graph."""
    return [ops.cast(variable.value, "float32") for variable in layer.weights]


def build_first_stage(*widths: int) -> keras.Model:
    """Return the cascade's first stage: a perceptron with hidden layers of `widths` and one flood logit."""
    x = patch = keras.Input((3, 3, 2))
    x = layers.Flatten()(x)
    for index, width in enumerate(widths):
        x = layers.Dense(width, activation="relu", name=f"hidden{index}")(x)
    return keras.Model(patch, layers.Dense(1, name="head")(x))


def _compute_flood_logit(outputs: Any) -> Any:
    """Return the flood logit of `outputs`, whose last axis is ("not flood", "flood") or only "flood"."""
    return outputs[..., 1:] - outputs[..., :1] if outputs.shape[-1] == 2 else outputs


def build_sliding_function(network: keras.Model) -> ForwardFunction:
    """Return a fully convolutional form of the patch `network`, so that adjacent patches share computation."""

    def run_forward(image: Any) -> Any:
        *hidden, (head, head_bias) = [_get_weight_tensors(layer) for layer in network.layers if layer.weights]
        is_per_date = len(hidden[0][0].shape) == 5  # the 3D kernels are one date deep
        x = ops.transpose(image, (3, 1, 2, 0)) if is_per_date else image
        size = 3
        for kernel, bias in hidden:
            if len(kernel.shape) == 2:  # a dense layer is a convolution over the remaining extent of the patch
                x = ops.concatenate(ops.split(x, 2), -1) if is_per_date else x
                kernel = ops.reshape(kernel, (size, size, -1, bias.shape[0]))
            kernel = ops.reshape(kernel, (*kernel.shape[:2], *kernel.shape[-2:]))
            x = ops.relu(ops.conv(x, kernel) + bias)
            size -= kernel.shape[0] - 1
        return (ops.conv(x, _compute_flood_logit(head)[None, None]) + _compute_flood_logit(head_bias))[0, :, :, 0]

    return run_forward


def _apply_attention(layer: Any, tokens: Any) -> Any:
    """Apply attention with fused query-key and value-output matrices. Each head must be as wide as `tokens`."""
    query, query_bias, key, _, value, value_bias, output, output_bias = _get_weight_tensors(layer)
    width, heads, size = query.shape
    keys = ops.transpose(key, (1, 2, 0)) / size**0.5
    query_key_kernel = ops.reshape(ops.transpose(ops.transpose(query, (1, 0, 2)) @ keys, (1, 0, 2)), (width, -1))
    query_key_bias = ops.reshape(query_bias[:, None] @ keys, (-1,))
    value_output_kernel = ops.reshape(ops.transpose(value, (1, 0, 2)) @ output, (-1, width))
    value_output_bias = ops.sum(value_bias[:, None] @ output, (0, 1)) + output_bias
    queries = ops.reshape(
        _apply_affine(ops.reshape(tokens, (-1, width)), query_key_kernel, query_key_bias), (-1, 9 * heads, width)
    )
    attended = ops.matmul(ops.softmax(ops.matmul(queries, ops.swapaxes(tokens, 1, 2))), tokens)
    return ops.reshape(
        _apply_affine(ops.reshape(attended, (-1, heads * width)), value_output_kernel, value_output_bias),
        (-1, 9, width),
    )


def _apply_affine(x: Any, kernel: Any, bias: Any) -> Any:
    return ops.matmul(x, ops.cast(kernel, x.dtype)) + ops.cast(bias, x.dtype)


def _apply_convolution(layer: Any, x: Any) -> Any:
    """Apply a padded convolution to the 3 x 3 map `x` as one matrix product per row, skipping the padding rows."""
    kernel, *bias = _get_weight_tensors(layer)
    channels, filters = kernel.shape[2:]
    taps = ops.concatenate([ops.reshape(kernel, (9, channels, filters)), ops.zeros((1, channels, filters))])
    flat = ops.reshape(x, (-1, 9 * channels))
    rows = []
    for row, (top, end) in enumerate([(0, 2), (0, 3), (1, 3)]):
        kernel_row, col, to_col = np.ix_(np.arange(top, end) - row + 1, np.arange(3), np.arange(3))
        tap = np.where(abs(col - to_col) <= 1, 3 * kernel_row + col - to_col + 1, 9).reshape(-1, 3)
        selected_taps = ops.reshape(ops.take(taps, tap.ravel(), 0), (-1, 3, channels, filters))
        matrix = ops.reshape(ops.transpose(selected_taps, (0, 2, 1, 3)), (-1, 3 * filters))
        offset = ops.concatenate(bias * 3) if bias else ops.zeros(3 * filters)
        rows.append(layer.activation(_apply_affine(flat[:, 3 * channels * top : 3 * channels * end], matrix, offset)))
    return ops.reshape(ops.concatenate(rows, 1), (-1, 3, 3, filters))


def _apply_max_pool(layer: Any, x: Any) -> Any:
    for axis in (1, 2):
        first, middle, last = ops.unstack(x, 3, axis)
        low, high = ops.maximum(first, middle), ops.maximum(middle, last)
        x = ops.stack([low, ops.maximum(low, last), high], axis)
    return x


def _apply_pointwise(layer: Any, x: Any) -> Any:
    kernel, bias = _get_weight_tensors(layer)
    kernel = ops.reshape(kernel, kernel.shape[-2:])
    kernel = ops.transpose(kernel) if isinstance(layer, layers.Conv2DTranspose) else kernel
    flat = layer.activation(_apply_affine(ops.reshape(x, (-1, kernel.shape[0])), kernel, bias))
    return ops.reshape(flat, (-1, *x.shape[1:-1], bias.shape[0]))


def _apply_batch_norm(layer: Any, x: Any) -> Any:
    gamma, beta, mean, variance = _get_weight_tensors(layer)
    scale = gamma / ops.sqrt(variance + layer.epsilon)
    return x * ops.cast(scale, x.dtype) + ops.cast(beta - mean * scale, x.dtype)


def _find_layer_replacement(layer: Any) -> Callable[[Any, Any], Any] | None:
    if isinstance(layer, layers.MultiHeadAttention):
        return _apply_attention
    if isinstance(layer, layers.Conv2D | layers.Conv2DTranspose):
        return _apply_convolution if layer.kernel_size == (3, 3) else _apply_pointwise
    if isinstance(layer, layers.Dense):
        return _apply_pointwise
    if isinstance(layer, layers.BatchNormalization):
        return _apply_batch_norm
    return _apply_max_pool if isinstance(layer, layers.MaxPooling2D) else None


def build_folded_function(network: keras.Model) -> ForwardFunction:
    """Return a function from patches to flood logits, with the layers of `network` as matrix products."""

    def call_layer(layer: Any, *inputs: Any, **settings: Any) -> Any:
        if not (replacement := _find_layer_replacement(layer)):
            return layer(*inputs, **settings)
        return layers.Lambda(lambda x: replacement(layer, x), output_shape=layer.output.shape[1:])(inputs[0])

    clone = keras.models.clone_model(network, clone_function=lambda layer: layer, call_function=call_layer)

    return lambda patches: _compute_flood_logit(ops.cast(clone(patches), "float32"))[:, 0]


def _to_channels_first(x: Any) -> Any:
    return ops.transpose(x, (0, 3, 1, 2))


def _to_channels_last(x: Any) -> Any:
    return ops.transpose(x, (0, 2, 3, 1))


def _crop_border(x: Any, width: int) -> Any:
    """Crop the channels-first tensor `x`."""
    return x[:, :, width:-width, width:-width]


def _convolve(x: Any, kernel: Any, strides: Any = 1) -> Any:
    return ops.conv(x, ops.cast(kernel, x.dtype), strides)


def _build_logit_function(network: keras.Model) -> ForwardFunction:
    """Return a function from the output of the layer "cells" of the local `network` to channels-first logits.

    Most of the halo is cropped before the decoder. The logits stay in cells of 4 x 4 pixels, which are quicker to
    unfold once they are bytes.
    """
    cells, quarter, fused, decoded = (
        network.get_layer(name).output for name in ("cells", "quarter", "fused", "decoded")
    )
    encoder, decoder = keras.Model(cells, [quarter, fused]), keras.Model([quarter, fused], decoded)

    def compute_logits(cells: Any) -> Any:
        cells, *features = (
            _to_channels_last(_crop_border(_to_channels_first(x), (HALO_PX - DECODER_HALO_PX) // scale))
            for x, scale in zip([cells, *encoder(cells)], (4, 4, 8), strict=True)
        )
        x = decoder(features)
        # The sum of two convolutions avoids the copy that concatenating their inputs makes.
        kernel, bias = _get_weight_tensors(network.get_layer("detail"))
        decoded_kernel, cell_kernel = ops.split(kernel, [x.shape[-1]], 2)
        x = ops.relu(_convolve(x, decoded_kernel) + ops.cast(bias, x.dtype) + _convolve(cells, cell_kernel))
        return _to_channels_first(ops.cast(network.get_layer("head")(x), "float32"))

    return compute_logits


def build_tile_function(network: keras.Model) -> ForwardFunction:
    """Return a function from a channels-first window with `HALO_PX` to probabilities."""
    compute_logits = _build_logit_function(network)
    return lambda channels: ops.sigmoid(compute_logits(network.get_layer("cells")(_to_channels_last(channels))))


def _compute_cells_from_bytes(layer: Any, pixels: Any) -> Any:
    """Apply the strided convolution `layer` to the values that `transforms.encode_tile_input` encoded as `pixels`.

    The image is read as one channel that is four times as wide, because OpenVINO would otherwise transpose it twice.
    """
    kernel, bias = _get_weight_tensors(layer)
    size, _, channel_count, filters = kernel.shape
    kernel = ops.reshape(kernel, (size, size * channel_count, 1, filters)) / BYTE_SCALE
    bias -= BYTE_ZERO * ops.sum(kernel, (0, 1, 2))
    plane = ops.cast(ops.reshape(pixels, (1, 1, ops.shape(pixels)[1], -1)), "float32")
    cells = _convolve(_to_channels_last(plane), kernel, (size, size * channel_count))
    return ops.cast(ops.relu(cells + bias), layer.compute_dtype)


def build_context_function(network: keras.Model) -> Callable[[Any, Any], Any]:
    """Return a function from a window with `HALO_PX`, and its overview with `CONTEXT_RADIUS_PX`, to probabilities."""
    local = network.get_local_network()
    compute_logits = _build_logit_function(local)

    def run_forward(pixels: Any, overview: Any) -> Any:
        corrections = network.get_layer("context")((ops.cast(overview, "float32") - BYTE_ZERO) / BYTE_SCALE)
        # One cell around the window remains, which covers `DECODER_HALO_PX` and the interpolation.
        corrections = _crop_border(_to_channels_first(corrections), CONTEXT_RADIUS_PX // CORRECTION_CELL_PX - 1)
        corrections = context.upsample_smoothly(_to_channels_last(corrections), CORRECTION_CELL_PX // 4)
        corrections = _crop_border(_to_channels_first(corrections), (CORRECTION_CELL_PX - DECODER_HALO_PX) // 4)
        logits = compute_logits(_compute_cells_from_bytes(local.get_layer("cells"), pixels))
        # With one row for each pixel of a cell, the corrections broadcast along contiguous memory.
        gain, offset = ops.split(ops.reshape(ops.cast(corrections, "float32"), (2, -1)), 2)
        corrected = context.correct_logits(ops.reshape(logits, (logits.shape[1] // 2, -1)), gain, offset)
        return ops.reshape(ops.sigmoid(corrected), ops.shape(logits))

    return run_forward


def build_inference_function(
    architecture: Architecture, network: keras.Model
) -> tuple[StatelessFunction, list[keras.KerasTensor]]:
    """Return a function that computes flood logits (probabilities for a tile network), and its input specifications."""
    forward: Callable[..., Any]
    shapes: list[tuple[int | None, ...]]
    if architecture == CONTEXT_NETWORK:
        forward, shapes = build_context_function(network), [(1, None, None, 4)] * 2
    elif architecture.family == "tile":
        forward, shapes = build_tile_function(network), [(1, 4, None, None)]
    elif architecture.uses_cascade:
        forward, shapes = build_folded_function(network), [(None, 3, 3, 2)]
    else:
        forward, shapes = build_sliding_function(network), [(1, None, None, 2)]

    def run_stateless(weights: Mapping[str, Any], *inputs: Any) -> Any:
        with keras.StatelessScope([(variable, weights[path]) for path, variable in get_variables(network).items()]):
            return forward(*inputs)

    dtype = "uint8" if architecture == CONTEXT_NETWORK else "float32"
    return run_stateless, [keras.KerasTensor(shape, dtype) for shape in shapes]

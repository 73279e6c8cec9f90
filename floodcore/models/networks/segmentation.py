"""`cct-u-vit-wide`: the paper's U-Net and transformer paths, applied to full tiles.

A pixel's prediction depends on at most 64 pixels around its window, provided that windows start on multiples
of 64. Attention windows straddle those multiples, so the decoder never reads a truncated attention window.
"""

from typing import Any

import keras
from keras import layers, ops

TOKEN_WIDTH = 64
TOKENS_PER_SIDE = 4
HEAD_COUNT = 2


class WindowTransformer(layers.Layer):
    """Pre-norm transformer blocks over 4 x 4 windows of tokens, shifted by half a window."""

    def __init__(self, depth: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.position = self.add_weight(
            shape=(TOKENS_PER_SIDE**2, TOKEN_WIDTH), initializer="random_normal", name="position"
        )
        self.blocks = [
            [
                layers.LayerNormalization(epsilon=1e-3, name=f"block{index}_attention_norm"),
                layers.Dense(3 * TOKEN_WIDTH, name=f"block{index}_project"),
                layers.Dense(TOKEN_WIDTH, name=f"block{index}_merge"),
                layers.LayerNormalization(epsilon=1e-3, name=f"block{index}_mlp_norm"),
                layers.Dense(2 * TOKEN_WIDTH, activation="relu", name=f"block{index}_expand"),
                layers.Dense(TOKEN_WIDTH, name=f"block{index}_shrink"),
            ]
            for index in range(depth)
        ]

    def build(self, shape: Any) -> None:
        for block in self.blocks:
            for layer in block:
                layer.build((None, TOKEN_WIDTH * (2 if layer is block[-1] else 1)))

    def compute_output_shape(self, shape: Any) -> Any:
        return shape

    def call(self, x: Any) -> Any:
        size, shift, width = TOKENS_PER_SIDE, TOKENS_PER_SIDE // 2, TOKEN_WIDTH
        x = ops.pad(x, [[0, 0], [shift, shift], [shift, shift], [0, 0]])
        _, rows, cols, _ = ops.shape(x)
        x = ops.transpose(ops.reshape(x, (-1, size, cols // size, size * width)), (0, 2, 1, 3))
        x = ops.reshape(ops.reshape(x, (-1, size * size, width)) + self.position, (-1, width))
        for norm, project, merge, mlp_norm, expand, shrink in self.blocks:
            heads = ops.reshape(project(norm(x)), (-1, size * size, 3, HEAD_COUNT, width // HEAD_COUNT))
            query, key, value = ops.unstack(ops.transpose(heads, (2, 0, 3, 1, 4)), 3)
            scores = ops.matmul(query, ops.swapaxes(key, -1, -2)) * (width // HEAD_COUNT) ** -0.5
            attended = ops.transpose(ops.matmul(ops.softmax(scores), value), (0, 2, 1, 3))
            x = x + merge(ops.reshape(attended, (-1, width)))
            x = x + shrink(expand(mlp_norm(x)))
        x = ops.transpose(ops.reshape(x, (-1, cols // size, size, size * width)), (0, 2, 1, 3))
        return ops.reshape(x, (-1, rows, cols, width))[:, shift:-shift, shift:-shift]


class DepthToSpace(layers.Layer):
    """Rearranges the channels of each cell into `factor` x `factor` pixels."""

    def __init__(self, factor: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factor = factor

    def compute_output_shape(self, shape: Any) -> Any:
        return (shape[0], *(size and self.factor * size for size in shape[1:3]), shape[3] // self.factor**2)

    def call(self, x: Any) -> Any:
        return ops.depth_to_space(x, self.factor)


def _apply_convolution(
    name: str, x: Any, filters: int, size: int = 3, stride: int = 1, activation: str | None = "relu"
) -> Any:
    return layers.Conv2D(
        filters, size, stride, "same", activation=activation, kernel_initializer="he_uniform", name=name
    )(x)


def _upsample_features(name: str, x: Any, filters: int) -> Any:
    return DepthToSpace(2)(_apply_convolution(name, x, 4 * filters, 1, activation=None))


def build_segmentation_network() -> keras.Model:
    """Return a network from four channels to two logits per pixel: flood, and pre-event water.

    No layer runs above quarter resolution, where a CPU is memory-bound. The `cells` skip connection keeps the detail.
    """
    tile = keras.Input((None, None, 4))
    cells = _apply_convolution("cells", tile, 48, 4, 4)
    quarter = _apply_convolution("quarter", cells, 32, 1)
    eighth = _apply_convolution("eighth", _apply_convolution("to_eighth", quarter, 48, 3, 2), 48)
    tokens = WindowTransformer(name="transformer")(_apply_convolution("tokens", eighth, TOKEN_WIDTH, 3, 2))
    fused = _apply_convolution("fused", eighth + _upsample_features("from_tokens", tokens, 48), 48)
    x = _apply_convolution("decoded", quarter + _upsample_features("from_fused", fused, 32), 32)
    x = _apply_convolution("detail", layers.Concatenate()([x, cells]), 48, 1)
    return keras.Model(tile, DepthToSpace(4)(layers.Conv2D(32, 1, name="head")(x)))

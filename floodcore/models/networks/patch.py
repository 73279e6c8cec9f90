"""The paper's nine networks and its ablations. Each maps (3, 3, 2) to two logits: not flood, flood."""

from typing import Any

import keras
from keras import layers, ops

PATCH_SHAPE = (3, 3, 2)


class PositionEmbedding(layers.Layer):
    """Adds a learned vector to each token."""

    def build(self, shape: Any) -> None:
        self.table = self.add_weight(shape=shape[1:], initializer="random_normal", name="table")

    def call(self, tokens: Any) -> Any:
        return tokens + self.table


def _build_classifier(patch: Any, features: Any) -> keras.Model:
    return keras.Model(patch, layers.Dense(2, name="head")(features))


def _apply_dense_head(x: Any) -> Any:
    return layers.Dense(16, activation="relu", name="hidden")(layers.Flatten()(x))


def build_cnn2d(*convolutions: tuple[int, int]) -> keras.Model:
    """Return a 2D CNN with one layer for each (filters, kernel size) in `convolutions`."""
    x = patch = keras.Input(PATCH_SHAPE)
    for index, (filters, size) in enumerate(convolutions):
        x = layers.Conv2D(filters, size, activation="relu", name=f"conv{index}")(x)
    return _build_classifier(patch, _apply_dense_head(x))


def build_cnn3d(*widths: int) -> keras.Model:
    patch = keras.Input(PATCH_SHAPE)
    x = layers.Reshape((*PATCH_SHAPE, 1))(patch)
    for index, filters in enumerate(widths):
        x = layers.Conv3D(filters, (2, 2, 1), activation="relu", name=f"conv{index}")(x)
    return _build_classifier(patch, _apply_dense_head(x))


def build_hybrid_cnn() -> keras.Model:
    patch = keras.Input(PATCH_SHAPE)
    x = layers.Conv3D(64, (3, 3, 2), padding="same", activation="relu", name="conv0")(
        layers.Reshape((*PATCH_SHAPE, 1))(patch)
    )
    x = layers.Conv3D(32, (3, 3, 1), padding="same", activation="relu", name="conv1")(x)
    x = layers.Conv2D(16, 3, padding="same", activation="relu", name="conv2")(layers.Reshape((3, 3, 64))(x))
    return _build_classifier(patch, layers.Dropout(0.5)(_apply_dense_head(x)))


def _apply_unet(x: Any) -> Any:
    """Return the pooled U-Net features of `x`. The paper's 1 x 1 max pooling is an identity, and is omitted."""

    def apply_conv_block(name: str, x: Any, filters: int) -> Any:
        for size in (3, 1):
            x = layers.Conv2D(filters, size, padding="same", name=f"{name}_conv{size}")(x)
            x = layers.ReLU()(layers.BatchNormalization(momentum=0.9, name=f"{name}_norm{size}")(x))
        return x

    skips = []
    for filters in (8, 16, 32, 64):
        x = apply_conv_block(f"down{filters}", x, filters)
        skips.append(x)
    x = apply_conv_block("bottom", x, 128)
    for skip in reversed(skips):
        filters = skip.shape[-1]
        x = layers.Conv2DTranspose(filters, 1, name=f"up{filters}_transpose")(x)
        x = apply_conv_block(f"up{filters}", layers.Concatenate()([x, skip]), filters)
    return layers.GlobalAveragePooling2D()(x)


def _apply_conv_tokenizer(x: Any) -> Any:
    for filters in (64, 128):
        x = layers.Conv2D(filters, 3, padding="same", use_bias=False, activation="relu", name=f"tokens{filters}")(x)
        x = layers.MaxPooling2D(3, 1, "same")(x)
    return layers.Reshape((9, 128))(x)


def _apply_patch_tokenizer(patch: Any, width: int) -> Any:
    return layers.Dense(width, name="tokens")(layers.Reshape((9, 2))(patch))


def _apply_transformer_encoder(x: Any, depth: int, heads: int) -> Any:
    width = x.shape[-1]
    for index in range(depth):
        normed = layers.LayerNormalization(epsilon=1e-6, name=f"block{index}_attention_norm")(x)
        attention = layers.MultiHeadAttention(heads, width, dropout=0.1, name=f"block{index}_attention")
        x = layers.Add()([x, attention(normed, normed)])
        y = layers.LayerNormalization(epsilon=1e-6, name=f"block{index}_mlp_norm")(x)
        for role, units in (("expand", 128), ("shrink", width)):
            y = layers.Dropout(0.1)(layers.Dense(units, activation="gelu", name=f"block{index}_{role}")(y))
        x = layers.Add()([x, y])
    return layers.LayerNormalization(epsilon=1e-6, name="final_norm")(x)


def build_unet() -> keras.Model:
    patch = keras.Input(PATCH_SHAPE)
    return _build_classifier(patch, _apply_unet(patch))


def build_vit() -> keras.Model:
    patch = keras.Input(PATCH_SHAPE)
    x = _apply_transformer_encoder(
        PositionEmbedding(name="position")(_apply_patch_tokenizer(patch, 64)), depth=4, heads=4
    )
    x = layers.Dropout(0.5)(layers.Flatten()(x))
    for units in (64, 32):
        x = layers.Dropout(0.5)(layers.Dense(units, activation="gelu", name=f"hidden{units}")(x))
    return _build_classifier(patch, x)


def build_cnn_transformer() -> keras.Model:
    patch = keras.Input(PATCH_SHAPE)
    x = _apply_transformer_encoder(PositionEmbedding(name="position")(_apply_conv_tokenizer(patch)), depth=2, heads=2)
    weights = layers.Softmax(axis=1)(layers.Dense(1, name="pooling")(x))
    return _build_classifier(patch, ops.sum(weights * x, axis=1))


def build_cct_u_vit(has_unet_path: bool = True, tokenizer: str | None = "conv") -> keras.Model:
    """Return the paper's model. For ablations, `has_unet_path` may be false, or `tokenizer` "patch" or None."""
    patch = keras.Input(PATCH_SHAPE)
    paths = [_apply_unet(patch)] if has_unet_path else []
    if tokenizer:
        tokens = _apply_conv_tokenizer(patch) if tokenizer == "conv" else _apply_patch_tokenizer(patch, 128)
        tokens = layers.Add()([tokens, layers.Dense(128, name="position")(tokens)])
        paths.append(layers.GlobalAveragePooling1D()(_apply_transformer_encoder(tokens, depth=2, heads=2)))
    fused = layers.Dense(64, activation="relu", name="fused")(layers.Concatenate()(paths))
    return _build_classifier(patch, layers.Dropout(0.2)(fused))

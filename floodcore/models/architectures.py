"""The model architectures: how each is built, and which input it takes."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from floodcore.models import DEFAULT_MODEL, transforms
from floodcore.sar.chip import Chip
from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.types import Array

HALO_PX = 64  # context that a tile network needs on each side of a window
DECODER_HALO_PX = 8  # the part of the halo that the decoder needs, which is included in the network's output
CONTEXT_RADIUS_PX = 288  # pixels around a window of which `CONTEXT_NETWORK` needs an overview
OVERVIEW_FACTOR = 8
TOKEN_SIZE_PX = 32  # pixels a side, for the transformer of `CONTEXT_NETWORK`
CORRECTION_CELL_PX = 16  # pixels a side, for its output
CALIBRATED = "calibrated"
CONTEXT_STAGE = "context"  # the second stage of training the `CALIBRATED` checkpoint


@dataclass(frozen=True)
class Architecture:
    """A model architecture. A `tile` network predicts a full window, and a `pixel` network one 3 x 3 patch."""

    name: str
    family: Literal["tile", "pixel", "threshold"]
    summary: str
    builder: str = ""  # "module.function", imported lazily so that listing models does not load TensorFlow
    arguments: tuple[Any, ...] = ()
    uses_cascade: bool = False  # too slow for full scenes without a first-stage classifier

    def build_network(self) -> Any:
        """Return a Keras model of this architecture with random weights."""
        module, function = self.builder.split(".")
        return getattr(importlib.import_module(f"floodcore.models.networks.{module}"), function)(*self.arguments)

    @property
    def input_transform(self) -> Callable[[Chip], Array]:
        return transforms.build_tile_input if self.family == "tile" else transforms.build_patch_input

    @property
    def input_types(self) -> tuple[str, ...]:
        """The input types, each of which has a checkpoint."""
        return {"tile": (CALIBRATED, GRAYSCALE_BAND), "pixel": ("vh", "vv", GRAYSCALE_BAND), "threshold": ()}[
            self.family
        ]

    def select_bands(self, bands: tuple[str, ...]) -> tuple[str, ...]:
        """Return those of the available `bands` that the architecture reads."""
        return bands if self.family == "tile" or len(bands) == 1 else ("VH",)

    def get_input_type(self, bands: tuple[str, ...]) -> str:
        """Return the input type, and thus the checkpoint name, for a pair with `bands`."""
        if bands == (GRAYSCALE_BAND,):
            return GRAYSCALE_BAND
        return CALIBRATED if self.family == "tile" else self.select_bands(bands)[0].lower()


def _index_by_name(*architectures: Architecture) -> dict[str, Architecture]:
    return {architecture.name: architecture for architecture in architectures}


BUNDLED_ARCHITECTURES = _index_by_name(
    Architecture(
        DEFAULT_MODEL,
        "tile",
        "The paper's two paths, applied to whole tiles.",
        "segmentation.build_segmentation_network",
    ),
    Architecture(
        "cct-u-vit", "pixel", "The paper's model: a U-Net beside a transformer.", "patch.build_cct_u_vit", (), True
    ),
    Architecture("cnn-transformer", "pixel", "A convolutional transformer.", "patch.build_cnn_transformer", (), True),
    Architecture("vit", "pixel", "A vision transformer with a token for each pixel.", "patch.build_vit", (), True),
    Architecture("unet", "pixel", "A U-Net that keeps the patch at 3 x 3.", "patch.build_unet", (), True),
    Architecture("hybrid-cnn", "pixel", "Two 3D convolutions, then a 2D one.", "patch.build_hybrid_cnn", (), True),
    Architecture("cnn3d-2", "pixel", "Two 3D convolutions.", "patch.build_cnn3d", (64, 32)),
    Architecture("cnn3d-1", "pixel", "One 3D convolution.", "patch.build_cnn3d", (32,)),
    Architecture("cnn2d-2", "pixel", "Two 2D convolutions.", "patch.build_cnn2d", ((64, 2), (32, 1))),
    Architecture("cnn2d-1", "pixel", "One 2D convolution.", "patch.build_cnn2d", ((32, 2),)),
    Architecture("unspider", "threshold", "The UN-SPIDER recipe: a fixed ratio of the smoothed dates."),
    Architecture("otsu", "threshold", "Otsu's threshold on the difference between the dates."),
)
PAPER_MODELS = tuple(
    name for name, architecture in reversed(BUNDLED_ARCHITECTURES.items()) if architecture.family == "pixel"
)  # simplest first
ABLATIONS = _index_by_name(
    Architecture(
        "unet-path", "pixel", "cct-u-vit without its transformer.", "patch.build_cct_u_vit", (True, None), True
    ),
    Architecture("transformer-path", "pixel", "cct-u-vit without its U-Net.", "patch.build_cct_u_vit", (False,), True),
    Architecture(
        "patch-tokens", "pixel", "cct-u-vit with a patch tokenizer.", "patch.build_cct_u_vit", (True, "patch"), True
    ),
)
ARCHITECTURES = BUNDLED_ARCHITECTURES | ABLATIONS
CONTEXT_NETWORK = Architecture(
    "cct-u-vit-context", "tile", "The default network for calibrated scenes.", "context.build_network"
)
FIRST_STAGE_WIDTHS = (48, 32)
FIRST_STAGE_ARCHITECTURE = Architecture(
    "screen", "pixel", "The first stage of a cascade.", "optimized.build_first_stage", FIRST_STAGE_WIDTHS
)

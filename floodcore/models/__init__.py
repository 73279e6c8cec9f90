"""Model architectures, cards, checkpoints and the registry of bundled and user models."""

DEFAULT_MODEL = "cct-u-vit-wide"  # defined here so that the command line can use it without importing any model
PAPER_MODEL = "cct-u-vit"  # the model that the paper proposes

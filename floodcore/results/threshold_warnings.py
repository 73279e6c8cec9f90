"""Warnings that are computed from a result's metadata for each threshold, rather than stored."""

from pathlib import Path

from floodcore.messages.catalog import Message
from floodcore.results.classes import threshold_to_percent
from floodcore.results.metadata import ResultMetadata

MIN_DISAGREEMENT_FRACTION = 0.1
MIN_DISAGREEMENT_PIXELS = 30
# The path patterns of sample references that are known to be incomplete, with the message code of each.
INCOMPLETE_REFERENCES = {
    "puerto-rico/reference": "reference_omits_rivers",
    "puerto-rico/reference/*": "reference_omits_rivers",
    "aoi1_final_test_flood.*": "reference_omits_rivers",
    "canoas/reference.tif": "reference_model_labelled",
}


def compute_disagreement_fraction(metadata: ResultMetadata, threshold: float) -> float | None:
    """Return the fraction of the flood at `threshold` that the default model rejects, or None if it is negligible."""
    if not (cross_check := metadata.second_opinion):
        return None
    checked_count = sum(cross_check.checked[threshold_to_percent(threshold) :])
    dry_count = sum(cross_check.plainly_dry[threshold_to_percent(threshold) :])
    return (
        dry_count / checked_count
        if dry_count >= max(MIN_DISAGREEMENT_FRACTION * checked_count, MIN_DISAGREEMENT_PIXELS)
        else None
    )


def _estimate_cascade_error(metadata: ResultMetadata, threshold: float) -> float:
    """Return the cascade's estimated error (1 - IoU) at `threshold`, or 0 at the threshold it was calibrated for."""
    cascade = metadata.screen
    if not cascade or threshold == cascade.threshold or not (estimates := cascade.estimated_iou_at_other_thresholds):
        return 0
    return (
        1
        - estimates[
            min(estimates, key=lambda threshold_percent: abs(threshold_percent - threshold_to_percent(threshold)))
        ]
    )


def collect_warnings(metadata: ResultMetadata, threshold: float) -> list[Message]:
    warnings = list(metadata.messages)
    if fraction := compute_disagreement_fraction(metadata, threshold):
        warnings.insert(0, Message("default_model_disagrees", share=fraction, model=metadata.model.name))
    if metadata.added_flood:
        area, sources = metadata.compute_added_area(threshold), metadata.format_flood_sources()
        warnings.append(
            Message("flood_added", km2=area / 1e6, sources=sources)
            if metadata.inputs.georeferenced
            else Message("flood_added_pixels", count=round(area), sources=sources)
        )
    if metadata.screen and (error := _estimate_cascade_error(metadata, threshold)) > 0.01:
        warnings.append(Message("screen_doubt", checked=metadata.screen.threshold, threshold=threshold, share=error))
    return warnings


def get_reference_warning(metadata: ResultMetadata) -> Message | None:
    """Return the warning to display with any score or error map, if the reference is known to be incomplete."""
    paths = map(Path, metadata.inputs.reference.paths if metadata.inputs.reference else [])
    message_codes = (code for path in paths for pattern, code in INCOMPLETE_REFERENCES.items() if path.match(pattern))
    return next(map(Message, message_codes), None)

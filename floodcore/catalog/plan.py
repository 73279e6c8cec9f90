"""The download plan of a fetch, with size estimates."""

from dataclasses import dataclass
from typing import NamedTuple

from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.providers.registry import LAYER_PROVIDERS, get_layer_title
from floodcore.catalog.selection import PassSelection
from floodcore.errors import CatalogError
from floodcore.messages.catalog import Message
from floodcore.scenes.coverage import FULL_COVERAGE_FRACTION


class DownloadEstimate(NamedTuple):
    title: Message
    source: str
    size_mb: float
    rejection_reason: Message | None = None  # why it cannot be fetched for this area

    @property
    def formatted_size(self) -> str:
        """The size rounded to MB, which is the precision of the estimate, or "-" if it cannot be fetched."""
        return "-" if self.rejection_reason else f"{max(self.size_mb, 1):,.0f}"


def estimate_layer_download(name: str, bbox: BoundingBox) -> DownloadEstimate:
    source = LAYER_PROVIDERS[name]
    try:
        return DownloadEstimate(get_layer_title(name), source.provider, source.estimate_size_mb(bbox))
    except CatalogError as error:
        return DownloadEstimate(get_layer_title(name), source.provider, 0, error.message)


@dataclass(frozen=True)
class DownloadPlan:
    scenes: PassSelection
    layers: list[str]
    catalog: str  # for the layers: the primary catalogue, even if the scenes are from the fallback

    @property
    def scene_estimates(self) -> list[DownloadEstimate]:
        scenes = self.scenes
        groups = {"before_passes": scenes.baseline, "after_pass": [scenes.after], "later_passes": scenes.later}
        return [
            DownloadEstimate(
                Message(code, days=", ".join(sorted(str(satellite_pass.day) for satellite_pass in group))),
                scenes.after.catalogue.collection,
                scenes.estimate_size_mb(group),
            )
            for code, group in groups.items()
            if group
        ]

    @property
    def estimates(self) -> list[DownloadEstimate]:
        return self.scene_estimates + [estimate_layer_download(name, self.scenes.bbox) for name in self.layers]

    @property
    def total_mb(self) -> float:
        return sum(estimate.size_mb for estimate in self.estimates)

    @property
    def warnings(self) -> list[Message]:
        """The warnings that are known before the download starts."""
        coverage_warnings = [Message("passes_will_cover_part", share=self.scenes.coverage)] * (
            self.scenes.coverage < FULL_COVERAGE_FRACTION
        )
        rejection_warnings = [
            Message("layer_refused", layer=estimate.title, reason=estimate.rejection_reason)
            for estimate in self.estimates
            if estimate.rejection_reason
        ]
        return self.scenes.warnings + coverage_warnings + rejection_warnings

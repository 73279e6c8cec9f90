"""The GeoTIFF tag in which a fetched after scene stores the warnings of its fetch, for every map made from it."""

import msgspec

from floodcore.errors import InputError
from floodcore.messages.catalog import Message
from floodcore.scenes.scene import Scene
from floodcore.utils import serialization

WARNINGS_TAG = "FLOODCORE_WARNINGS"


def to_tags(warnings: list[Message]) -> dict[str, str]:
    return {WARNINGS_TAG: msgspec.json.encode(serialization.to_json(warnings)).decode()}


def is_fetched(scene: Scene) -> bool:
    """Return whether `fetch` wrote `scene`, whose extent is then the requested area and not the footprint of a pass."""
    return all(WARNINGS_TAG in granule.raster.tags for granule in scene.granules)


def read_warnings(scene: Scene) -> list[Message]:
    messages = []
    for raster in (granule.raster for granule in scene.granules):
        try:
            messages += serialization.from_json(msgspec.json.decode(raster.tags.get(WARNINGS_TAG, "[]")), list[Message])
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError("fetched_warnings_unreadable", raster.file.name) from error
    return messages

"""Search a STAC API, and read its items."""

from datetime import UTC, datetime
from typing import Any

from floodcore.catalog import bounding_box, http
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.endpoints import Catalogue
from floodcore.errors import InputError

MAX_ITEMS = 10_000  # far more than the largest area has; reaching it means that the pagination loops
TimeRange = tuple[datetime, datetime]


def _request_page(href: str, method: str | None = None, headers: Any = None, parameters: Any = None) -> str:
    """Return the body of `href`. Replaces `StacApiIO.request`, which conflates errors and accepts any JSON object."""
    method = (method or "GET").upper()
    response = http.request_with_retries(
        method, href, headers=headers, **{"json" if method == "POST" else "params": parameters}
    )
    if not {"features", "conformsTo"} & response.json().keys():
        raise ValueError(f"{href.partition('?')[0]} returned neither a page of items nor a landing page")
    return response.content.decode()


def search_items(catalogue: Catalogue, bbox: BoundingBox, period: TimeRange | None = None) -> list[Any]:
    """Return the items of `catalogue` in `bbox` and `period` from all result pages, oldest first."""
    import pystac
    from pystac_client import Client
    from pystac_client.errors import ClientTypeError
    from pystac_client.stac_api_io import StacApiIO
    from pystac_client.warnings import DoesNotConformTo

    if not catalogue.address.startswith(("http://", "https://")):
        raise InputError("not_a_catalogue", catalogue.address)
    connection: Any = StacApiIO()
    connection.request = _request_page
    items: dict[str, Any] = {}
    with http.translate_parse_errors(
        catalogue.address, pystac.STACError, pystac.STACTypeError, ClientTypeError, DoesNotConformTo
    ):
        client = Client.open(catalogue.address, stac_io=connection)
        for bounds in bounding_box.split_at_antimeridian(bbox):
            query = client.search(
                collections=[catalogue.collection], bbox=bounds, datetime=period, limit=100, max_items=MAX_ITEMS
            )
            if len(item_dicts := list(query.items_as_dicts())) == MAX_ITEMS:
                raise ValueError(f"pagination did not end within MAX_ITEMS={MAX_ITEMS}")
            items |= {item["id"]: pystac.Item.from_dict(item) for item in item_dicts}
        return sorted(items.values(), key=lambda item: (get_item_time(item), item.id))


def get_item_time(item: Any) -> datetime:
    time: datetime = item.datetime or item.common_metadata.start_datetime
    return time.astimezone(UTC)


def get_asset(item: Any, key: str) -> Any:
    return next((candidate for name, candidate in item.assets.items() if name.lower() == key), None)

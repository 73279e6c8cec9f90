"""A simulated flood season: a STAC API whose passes can be published one by one, and webhook and mail servers."""

import email
import email.policy
import itertools
import json
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import shapely

from floodcore.sar.units import to_db, to_power
from floodcore.simulation.sensor import generate_speckle
from floodcore.simulation.textures import generate_fractal_noise
from tests.support import servers
from tests.support.scenes import UTM, to_lonlat_geojson, translate_georeference, write_image

SIZE_PX = 160  # of a region: 1.6 km
REGION_SPACING_PX = 400
ALERT_KM2 = 0.15
ORBITS = {72: ("descending", time(3)), 152: ("ascending", time(15))}
# Open water as (top, left, bottom, right) pixels, and its area.
FLOOD, GROWN_FLOOD, EAST_FLOOD = (20, 20, 140, 50), (20, 20, 140, 80), (20, 110, 140, 140)
FLOOD_KM2 = 0.36
WEST_HALF, EAST_HALF = (0, 90), (90, SIZE_PX)
CONFORMANCE = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search")]


class SeasonCatalogue:
    """Passes over square regions. Day 0 is `since`, and day `last_day` is today."""

    def __init__(self, server, last_day=60, size_px=SIZE_PX, bands=("vv", "vh")):
        self.server = server
        self.bands = bands
        self.size_px = size_px
        self.since = datetime.now(UTC).date() - timedelta(last_day)
        self.url = f"{server.url}/season"
        self.items = []
        self.is_down = False
        self.webhook_status = 200
        self.webhook_messages = []
        self._seeds = itertools.count()
        server.intercept = self.handle_request

    def get_date(self, day) -> date:
        return self.since + timedelta(day)

    def _get_left_px(self, region):
        return region * max(REGION_SPACING_PX, 2 * self.size_px)

    def get_bbox(self, region=0):
        left = self._get_left_px(region)
        box = shapely.box(left + 3, 3, left + self.size_px - 3, self.size_px - 3)
        return [round(side, 6) for side in shapely.geometry.shape(to_lonlat_geojson(box)).bounds]

    def _simulate_power(self, water, town, seed):
        size = self.size_px
        texture = 1.3 * generate_fractal_noise(np.random.default_rng(0), size, 40, 0.8)
        backscatter_db = np.array([-10, -18], "float32")[:, None, None] + texture
        for box, values in ((water, (-22, -28)), (town, (3, -5))):
            if box:
                backscatter_db[:, box[0] : box[2], box[1] : box[3]] = np.array(values)[:, None, None]
        speckle = generate_speckle(np.random.default_rng(seed), backscatter_db.shape, 5, 0.7)
        return (to_power(backscatter_db) * speckle).astype("float32")

    def add_pass(self, day, water=None, orbit=72, region=0, columns=None, town=None, seed=None, is_eodc=False):
        """Publish one slice, which covers `columns` of the region. Returns the paths of its assets."""
        first_column, last_column = columns or (0, self.size_px)
        direction, time_of_day = ORBITS[orbit]
        timestamp = datetime.combine(self.get_date(day), time_of_day, UTC) + timedelta(seconds=25 * (first_column > 0))
        name = f"S1A_{timestamp:%Y%m%dT%H%M%S}_{region}"
        left = self._get_left_px(region) + first_column
        power = self._simulate_power(water, town, next(self._seeds) if seed is None else seed)
        georeference, nodata, asset_fields = translate_georeference(UTM, 0, left), -32768, {}
        if is_eodc:  # tenths of a dB
            name, power, nodata = f"SIG0_{name}", np.round(10 * to_db(power)).astype("int16"), -9999
            asset_fields = {"raster:bands": [{"scale": 10, "nodata": nodata}]}
        paths = {
            key: write_image(
                self.server.directory / f"{name}_{key}.tif",
                band[:, first_column:last_column],
                georeference=georeference,
                nodata=nodata,
                tiled=True,
            )
            for key, band in zip(("vv", "vh"), power, strict=True)
            if key in self.bands
        }
        geometry = to_lonlat_geojson(shapely.box(left, 0, left + last_column - first_column, self.size_px))
        properties = {"datetime": timestamp.isoformat(), **servers.build_orbit_properties(orbit, direction)}
        self.items.append(
            {
                "type": "Feature",
                "stac_version": "1.1.0",
                "id": name,
                "collection": "SENTINEL1_SIG0_20M" if is_eodc else "sentinel-1-rtc",
                "geometry": geometry,
                "bbox": list(shapely.geometry.shape(geometry).bounds),
                "links": [],
                "properties": properties,
                "assets": {
                    key: {"href": f"{self.server.url}/{path.name}", **asset_fields} for key, path in paths.items()
                },
            }
        )
        return list(paths.values())

    def _search_items(self, query):
        start, end = map(datetime.fromisoformat, (query.get("datetime") or "0001-01-01T00Z/9999-01-01T00Z").split("/"))
        return [
            item
            for item in self.items
            if item["collection"] in query["collections"]
            and start <= datetime.fromisoformat(item["properties"]["datetime"]) <= end
            and shapely.box(*item["bbox"]).intersects(shapely.box(*query["bbox"]))
        ]

    def handle_request(self, path, body):
        if path.startswith("/hook/"):
            if self.webhook_status == 200:
                self.webhook_messages.append(json.loads(body))
            return (self.webhook_status,)
        if not path.startswith("/season"):
            return None
        if self.is_down and not path.startswith("/season/fallback"):
            return (503,)
        if body:
            page = {"type": "FeatureCollection", "features": self._search_items(json.loads(body)), "links": []}
        else:
            href = f"{self.server.url}{path.rstrip('/')}/search"
            links = [{"rel": "search", "type": "application/geo+json", "method": "POST", "href": href}]
            page = {"type": "Catalog", "stac_version": "1.1.0", "id": "season", "description": "Simulated"}
            page |= {"conformsTo": CONFORMANCE, "links": links}
        return 200, json.dumps(page).encode()

    def get_webhook_url(self, secret):
        return f"json://127.0.0.1:{self.server.server_port}/hook/{secret}"

    def format_area(self, name="Coast", region=0, limit=f"alert_km2 = {ALERT_KM2}"):
        return f"[[area]]\nname = {json.dumps(name)}\nbbox = {self.get_bbox(region)}\nsince = {self.since}\n{limit}\n"

    def write_config(self, path, *areas, channels=(), layers=()):
        """Write a monitor file with `areas` from `format_area`, or else the default area."""
        header = f'output_directory = "maps"\ncatalog = "{self.url}"\nlayers = {json.dumps(layers)}\n'
        channel_tables = [f'[[channel]]\nurl_variable = "{name}"\n' for name in channels]
        path.write_text("\n".join([header, *(areas or [self.format_area()]), *channel_tables]), "utf-8")
        return path


@contextmanager
def serve_season(directory, **options):
    directory.mkdir(parents=True, exist_ok=True)
    with servers.serve_directory(directory) as server:
        yield SeasonCatalogue(server, **options)


@contextmanager
def serve_mail():
    """Yield the Apprise URL of a local SMTP server, and the list that receives its messages."""
    from aiosmtpd.controller import Controller

    messages = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    controller = Controller(Handler(), hostname="127.0.0.1", port=servers.find_free_port(), server_hostname="localhost")
    controller.start()
    try:
        yield f"mailto://127.0.0.1:{controller.port}?from=monitor@example.org&to=duty@example.org", messages
    finally:
        controller.stop()

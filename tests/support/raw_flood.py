"""One flood as raw GRD products and as RTC scenes, and a catalogue that has it only as GRD."""

import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import shapely

import floodcore
from floodcore.sar.units import to_power
from tests.support import grd, servers
from tests.support.scenes import compute_mask_iou, read_flood_classes, write_image

BOUNDS = grd.create_bounds(radius_m=1500)
PAINTED_BOUNDS = grd.create_bounds(radius_m=1900)
DATES = {"pre": "2021-12-11", "post": "2021-12-23"}
LOOKS = 4.4
LAND_DB, WATER_DB = np.array([-9, -15.5]), np.array([-21, -27])


def compute_valley_height_m(lon, lat):
    """Return a winding valley with a level floor about 1 km wide, and sides that rise by 150 m."""
    distance = np.abs(lon - grd.CENTER[0] - 0.004 * np.sin(250 * (lat - grd.CENTER[1])))
    return 20 + 75 * (1 - np.cos(np.pi * np.clip((distance - 0.006) / 0.012, 0, 1)))


@dataclass(frozen=True)
class RawFlood:
    """A flood that covers the ground below `level_m`, where `height(lon, lat)` is in metres."""

    directory: Path
    height: object = compute_valley_height_m
    level_m: float = 22

    def compute_gamma0(self, role, lon, lat):
        is_water = (self.height(lon, lat) < self.level_m) & (role == "post")
        return to_power(np.where(is_water, WATER_DB[:, None, None], LAND_DB[:, None, None]))

    def write_product(self, role, name, **options):
        options = {"date": DATES[role], "looks": LOOKS} | options
        return grd.write_product(
            self.directory / name,
            lambda lon, lat: self.compute_gamma0(role, lon, lat),
            PAINTED_BOUNDS,
            self.height,
            **options,
        )

    def write_inputs(self, **options):
        """Write two zips and a DEM, and return them as keyword arguments of `detect`."""
        products = {role: self.write_product(role, f"{role}.zip", **options) for role in DATES}
        return products | {"dem": grd.write_dem(self.directory / "dem.tif", BOUNDS, self.height)}

    def compute_iou_with_rtc(self, result):
        """Map this flood from RTC scenes on the grid of `result`, and return the flood IoU of the two maps."""
        grid, random = result.grid, np.random.default_rng(0)
        lon, lat = grid.to_lonlat(*np.meshgrid(np.arange(grid.width) + 0.5, np.arange(grid.height) + 0.5))
        scenes = [
            write_image(
                self.directory / f"rtc_{date}_gamma0_power.tif",
                (self.compute_gamma0(role, lon, lat) * random.gamma(LOOKS, 1 / LOOKS, (2, *lon.shape))).astype(
                    "float32"
                ),
                ("VV", "VH"),
                georeference={"crs": grid.crs, "transform": grid.transform},
            )
            for role, date in DATES.items()
        ]
        rtc_result = floodcore.detect(*scenes, self.directory / "rtc-run", result.record.model.name)
        classes, rtc_classes = read_flood_classes(result), read_flood_classes(rtc_result)
        west, south, east, north = BOUNDS  # the UTM grid has corners beyond the DEM
        is_inside = (lon > west) & (lon < east) & (lat > south) & (lat < north)
        return compute_mask_iou((classes == 1) & is_inside, (rtc_classes == 1) & is_inside)


def _create_item(server, name, collection, timestamp, assets):
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": collection,
        "geometry": shapely.geometry.mapping(shapely.box(*grd.create_bounds(radius_m=14_000))),
        "bbox": list(grd.create_bounds(radius_m=14_000)),
        "links": [],
        "properties": {"datetime": timestamp, **servers.build_orbit_properties(22, "descending")},
        "assets": {key: {"href": f"{server.url}/{path}"} for key, path in assets.items()},
    }


def _publish_product(flood, server, role, name, **options):
    """Write a product like the Planetary Computer's: short names, a false transform, and an rfi annotation asset."""
    product = flood.write_product(role, name, **options)
    for path in list(product.rglob("*-v[vh]-*")):
        path.rename(path.with_name(re.sub(r"s1a-iw-grd-(v[vh]).*\.", r"iw-\1.", path.name)))
    assets = {"safe-manifest": f"{name}/manifest.safe"}
    for band in ("vv", "vh"):
        path = product / "measurement" / f"iw-{band}.tiff"
        with rasterio.open(path) as dataset:
            amplitudes = dataset.read(1)
        write_image(path, amplitudes, tiled=True)  # not sparse, so that the download size is meaningful
        assets |= {
            band: f"{name}/measurement/iw-{band}.tiff",
            f"schema-product-{band}": f"{name}/annotation/rfi/rfi-iw-{band}.xml",
            f"schema-calibration-{band}": f"{name}/annotation/calibration/calibration-iw-{band}.xml",
            f"schema-noise-{band}": f"{name}/annotation/calibration/noise-iw-{band}.xml",
        }
    return _create_item(server, name, "sentinel-1-grd", f"{DATES[role]}T05:11:30Z", assets)


@contextmanager
def serve_grd_catalogue(flood):
    """Serve a STAC API with a DEM, an RTC pass of the before date only, and GRD of both dates."""
    with servers.serve_directory(flood.directory) as server:
        grd.write_dem(flood.directory / "cop-dem.tif", grd.create_bounds(radius_m=14_000), flood.height)
        items = [
            _publish_product(flood, server, "pre", "before"),
            _publish_product(flood, server, "post", "after-north", lines=range(1500)),
            _publish_product(flood, server, "post", "after-south", lines=range(1500, 3000)),
            _create_item(server, "rtc", "sentinel-1-rtc", f"{DATES['pre']}T05:11:30Z", {"vv": "vv", "vh": "vh"}),
            _create_item(server, "dem", "cop-dem-glo-30", "2021-04-22T00:00:00Z", {"data": "cop-dem.tif"}),
        ]
        with servers.serve_items(server, items):
            yield server

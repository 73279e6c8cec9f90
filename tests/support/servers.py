"""Real servers on loopback, for tests and benchmarks."""

import http.server
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import shapely
from affine import Affine

from floodcore.sar.units import to_db, to_power
from tests.support import exposure
from tests.support.scenes import UTM, to_lonlat_geojson, translate_georeference, write_image

ROOT = Path(__file__).parents[2]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as test_socket:
        return test_socket.getsockname()[1]


@contextmanager
def run_process(command, port=None, **options):
    """Start `command`, wait until `port` accepts connections, and kill it and its children on exit."""
    process = psutil.Popen([str(argument) for argument in command], stdout=subprocess.DEVNULL, **options)
    try:
        deadline = time.monotonic() + 90
        while port:
            with socket.socket() as test_socket:
                if test_socket.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert process.poll() is None and time.monotonic() < deadline, f"{command} did not start"
            time.sleep(0.02)
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.wait()


@contextmanager
def run_app(home, *flags, command=(sys.executable, "-m", "floodcore"), cwd=ROOT, port=None, **environment):
    port = port or find_free_port()
    environment = os.environ | {"FLOODCORE_HOME": str(home), "STREAMLIT_SERVER_HEADLESS": "true"} | environment
    host = ["--host", "127.0.0.1"] if "--workshop" in flags else []
    with run_process([*command, "app", "--port", port, *host, *flags], port, env=environment, cwd=cwd) as process:
        process.port = port
        process.url = f"http://127.0.0.1:{port}"
        yield process


class MockServiceHandler(http.server.BaseHTTPRequestHandler):
    """Serves byte ranges of files, proxies /stac and /eodc to the STAC API, and mocks the other services.

    `server.faults` counts the faults to inject into the next responses. `server.intercept` can override any response by
    returning the arguments of `send_body`, "stall" or "disconnect".
    """

    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def send_body(self, status, body=b"", is_truncated=False, extra_headers=(), **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | dict(extra_headers) | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            body = body[: len(body) // 2] if is_truncated else body
            self.server.sent_bytes += len(body)
            self.wfile.write(body)
        self.close_connection = is_truncated

    def consume_fault(self, fault_name):
        remaining_count = self.server.faults.get(fault_name, 0)
        self.server.faults[fault_name] = max(remaining_count - 1, 0)
        return remaining_count > 0

    def proxy_stac_request(self, root, body):
        if self.consume_fault("catalogue limited"):
            return self.send_body(429, Retry_After=0)
        if body:  # small pages
            body = json.dumps(json.loads(body) | {"limit": 4}).encode()
        request = urllib.request.Request(
            self.server.stac_url + self.path.removeprefix(root), body or None, {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request) as response:
            self.server.page_count += bool(body)
            self.send_body(
                200,
                response.read().replace(self.server.stac_url.encode(), f"{self.server.url}{root}".encode()),
                Content_Type="application/json",
            )

    def issue_token(self):
        """Send a SAS token like the Planetary Computer's, which expires after `server.token_bytes` bytes."""
        self.server.tokens[token := f"se=soon&sig={len(self.server.tokens)}"] = self.server.sent_bytes
        self.send_body(200, json.dumps({"msft:expiry": "2099-01-01T00:00:00Z", "token": token}).encode())

    def is_token_expired(self, token):
        lifetime = self.server.token_bytes
        return lifetime is not None and self.server.sent_bytes - self.server.tokens.get(token, -1e18) >= lifetime

    def send_file(self, path):
        if not (file := self.server.directory / path.lstrip("/")).is_file():
            return self.send_body(404)
        size, range_match = file.stat().st_size, re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        range_match = None if self.consume_fault("no ranges") else range_match
        first, last = (
            (int(range_match[1]), min(int(range_match[2] or size), size - 1)) if range_match else (0, size - 1)
        )
        with file.open("rb") as stream:
            stream.seek(first)
            range_headers = {"Content_Range": f"bytes {first}-{last}/{size}"} if range_match else {}
            self.send_body(
                206 if range_match else 200,
                stream.read(last - first + 1),
                last > 2**16 and self.command == "GET" and self.consume_fault("broken"),
                Accept_Ranges="bytes",
                **range_headers,
            )

    def do_GET(self):
        path, _, token = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requested_paths.append(path)
        if (intercepted := self.server.intercept(path, body)) == "stall":
            self.server.stalled.set()
            self.close_connection = True
            return self.rfile.read(1)  # blocks until the client disconnects
        if intercepted == "disconnect":
            self.close_connection = True
            return None
        if intercepted:
            return self.send_body(*intercepted)
        if root := re.match("/stac|/eodc", path):
            return self.proxy_stac_request(root[0], body)
        if path.startswith("/token/"):
            return self.issue_token()
        if path == "/overpass":
            return self.send_body(*exposure.handle_overpass_query(body, self.headers["User-Agent"]))
        if self.is_token_expired(token):
            return self.send_body(403)
        if self.consume_fault("files limited"):
            return self.send_body(429)
        return self.send_file(f"{path}index.json" if path.endswith("/") else path)

    do_HEAD = do_POST = do_GET


class MockServer(http.server.ThreadingHTTPServer):
    def reset(self):
        self.faults = {}
        self.intercept = lambda path, body: None
        self.stalled = threading.Event()
        self.requested_paths = []
        self.tokens = {}
        self.token_bytes = None
        self.sent_bytes = 0
        self.page_count = 0

    def handle_error(self, *arguments):
        """Ignore errors: clients disconnect on injected faults."""


@contextmanager
def serve_directory(directory):
    with MockServer(("127.0.0.1", 0), MockServiceHandler) as server:
        server.directory = directory
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.reset()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


SCENE_SIZE_PX, FLOOD_OFFSET_PX, SEAM_ROW = 3072, 1100, 1250
OPTICAL_ITEMS = [  # day, cloud cover in percent, and RGB colour
    ("2021-12-15", 0.0, (10, 200, 10)),
    ("2021-12-18", 95.0, (250, 250, 250)),
    ("2021-12-20", 8.0, (150, 100, 50)),
    ("2021-12-25", 5.0, (50, 150, 100)),
]
FOOTPRINT_ONLY_ITEMS = [
    # Western Kenya. A slice has the number of the orbit that it starts in, and starts elsewhere on each date.
    ("2020-04-10T16:04:00Z", 130, "ascending", shapely.box(33, -1.5, 36, 0.02)),
    ("2020-04-10T16:04:25Z", 131, "ascending", shapely.box(33, 0.02, 36, 1.5)),
    ("2020-04-22T16:04:10Z", 130, "ascending", shapely.box(33, -0.7, 36, 0.8)),
    ("2020-05-04T16:04:01Z", 130, "ascending", shapely.box(33, -1.5, 36, 0.01)),
    ("2020-05-04T16:04:26Z", 131, "ascending", shapely.box(33, 0.01, 36, 1.5)),
    # Two satellites over one area, on neighbouring orbits.
    ("2020-04-10T05:00:00Z", 22, "descending", shapely.box(10, 50, 13, 52)),
    ("2020-04-10T05:08:00Z", 95, "descending", shapely.box(8, 50, 11, 52)),
    # Fiji, with each encoding of a footprint that crosses the antimeridian.
    ("2020-04-01T06:00:00Z", 1, "descending", shapely.box(179, -18, 181, -16)),
    ("2020-04-13T06:00:00Z", 1, "descending", shapely.box(-181, -18, -179, -16)),
    ("2020-04-25T06:00:00Z", 1, "descending", shapely.box(179, -18, 180, -16) | shapely.box(-180, -18, -179, -16)),
]


def build_orbit_properties(orbit, direction):
    return {"sat:relative_orbit": orbit, "sat:orbit_state": direction}


def write_eodc_file(path, backscatter_db, columns):
    """Write tenths of a dB at 20 m, in strips, with `columns` valid columns and no scale or nodata tag."""
    height, width = backscatter_db.shape
    power = to_power(backscatter_db).reshape(height // 2, 2, width // 2, 2).mean((1, 3))
    stored = np.pad(np.round(10 * to_db(power)).astype("int16"), 10, constant_values=-9999)
    stored[:, 10 + columns :] = -9999
    georeference = UTM | {"transform": UTM["transform"] @ Affine.translation(-20, -20) @ Affine.scale(2)}
    return write_image(path, stored, georeference=georeference, blockysize=5)


@contextmanager
def serve_items(server, items):
    """Run a STAC API of `items` behind `server`, at `server.catalog`."""
    items_path = server.directory / "items.json"
    items_path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    port = find_free_port()
    server.stac_url, server.catalog = f"http://127.0.0.1:{port}", f"{server.url}/stac"
    command = [Path(sys.executable).with_name("rustac"), "serve", "--create-collections", "--addr", f"127.0.0.1:{port}"]
    with run_process([*command, items_path], port, stderr=subprocess.DEVNULL):
        yield


@contextmanager
def serve_catalogue(directory, flood):
    """Serve a STAC API over large simulated scenes, with `flood` at `FLOOD_OFFSET_PX`.

    The expected pair is 9 and 21 December 2021, on orbit 72. Only the fallback catalogue has passes for a flood of 17
    June 2022. `server.environment` points every other service at this server too.
    """
    with serve_directory(directory) as server:
        items = []

        def add_item(name, collection, timestamp, assets, bounds, fields=(), **properties):
            geometry = (
                shapely.geometry.mapping(bounds)
                if hasattr(bounds, "bounds")
                else to_lonlat_geojson(shapely.box(*bounds))
            )
            items.append(
                {
                    "type": "Feature",
                    "stac_version": "1.0.0",
                    "id": name,
                    "collection": collection,
                    "geometry": geometry,
                    "links": [],
                    "bbox": list(shapely.geometry.shape(geometry).bounds),
                    "properties": {"datetime": timestamp, **properties},
                    "assets": {
                        key: {"href": f"{server.url}/{path.name}", **dict(fields)} for key, path in assets.items()
                    },
                }
            )

        def write_slices(name, date, row_ranges):
            scene_power = np.roll(
                np.tile(to_power(date), (1, 11, 8))[:, :SCENE_SIZE_PX, :SCENE_SIZE_PX],
                (FLOOD_OFFSET_PX, FLOOD_OFFSET_PX),
                (1, 2),
            )
            for top, bottom in row_ranges:
                cog = {
                    "driver": "COG",
                    "nodata": -32768,
                    "compress": "NONE",
                    "blocksize": 256,
                    "overviews": "NONE",
                    "georeference": translate_georeference(UTM, top - FLOOD_OFFSET_PX, -FLOOD_OFFSET_PX),
                }
                assets = {
                    key: write_image(directory / f"{name}{top}-{key}.tif", band[top:bottom], **cog)
                    for key, band in zip(("vv", "vh"), scene_power, strict=True)
                }
                yield (
                    assets,
                    (
                        -FLOOD_OFFSET_PX,
                        top - FLOOD_OFFSET_PX,
                        SCENE_SIZE_PX - FLOOD_OFFSET_PX,
                        bottom - FLOOD_OFFSET_PX,
                    ),
                )

        dry, wet = (
            list(write_slices("dry", flood.before, [(0, SCENE_SIZE_PX)])),
            list(write_slices("wet", flood.after, [(0, SEAM_ROW), (SEAM_ROW, SCENE_SIZE_PX)])),
        )
        passes = [
            ("2021-11-03", 72, "A", dry),
            ("2021-11-15", 72, "A", dry),
            ("2021-11-27", 72, "A", dry),
            ("2021-12-03", 72, "B", dry),
            ("2021-12-09", 72, "A", dry),
            ("2021-12-15", 152, "A", wet),
            ("2021-12-19", 9, "A", dry),
            ("2021-12-21", 72, "A", wet),
            ("2021-12-27", 152, "A", dry),
            ("2022-01-14", 72, "A", wet),
            ("2022-06-07", 72, "A", dry),
            ("2023-03-01", 72, "A", dry),
            ("2023-03-20", 152, "A", wet),
        ]
        for day, orbit, satellite, pass_slices in passes:
            for index, (assets, bounds) in enumerate(pass_slices):
                properties = build_orbit_properties(orbit, "descending") | {"platform": f"SENTINEL-1{satellite}"}
                add_item(
                    f"S1_{day}_{index}", "sentinel-1-rtc", f"{day}T03:00:{25 * index:02}Z", assets, bounds, **properties
                )
        for timestamp, orbit, direction, footprint in FOOTPRINT_ONLY_ITEMS:
            add_item(
                timestamp, "sentinel-1-rtc", timestamp, dry[0][0], footprint, **build_orbit_properties(orbit, direction)
            )
        # As at EODC, the geometry is the full tile. Orbit 9 misses the area, and orbit 152 covers a third of it.
        for day, orbit, columns, date in (
            ("2021-12-09", 72, 210, flood.before),
            ("2021-12-21", 72, 210, flood.after),
            ("2022-06-05", 9, 0, flood.before),
            ("2022-06-06", 152, 70, flood.before),
            ("2022-06-07", 72, 210, flood.before),
            ("2022-06-17", 9, 0, flood.after),
            ("2022-06-18", 152, 70, flood.after),
            ("2022-06-19", 72, 210, flood.after),
        ):
            name = f"SIG0_{day.replace('-', '')}T030000__{{}}_D{orbit:03}_E072N012T3_EU020M_V1M1R1_S1AIWGRDH_TUWIEN.tif"
            assets = {
                key: write_eodc_file(directory / name.format(key), band, columns)
                for key, band in zip(("VV", "VH"), date, strict=True)
            }
            bands = {"raster:bands": [{"scale": 10, "nodata": -9999}]}
            bounds = (-20, -20, 440, 320)
            add_item(
                f"SIG0_{day}",
                "SENTINEL1_SIG0_20M",
                f"{day}T03:00:00Z",
                assets,
                bounds,
                bands,
                **build_orbit_properties(orbit, "descending"),
            )
        coarse = UTM | {
            "transform": UTM["transform"] @ Affine.translation(-FLOOD_OFFSET_PX, -FLOOD_OFFSET_PX) @ Affine.scale(3)
        }
        for collection, key, value in (
            ("cop-dem-glo-30", "data", np.float32(250)),
            ("jrc-gsw", "occurrence", np.uint8(3)),
            ("esa-worldcover", "map", np.uint8(40)),
        ):
            path = write_image(
                directory / f"{key}.tif",
                np.full((SCENE_SIZE_PX // 3, SCENE_SIZE_PX // 3), value),
                georeference=coarse,
                driver="COG",
            )
            add_item(collection, collection, "2021-04-22T00:00:00Z", {key: path}, dry[0][1])
        for day, cloud_percent, colour in OPTICAL_ITEMS:
            values = np.full((SCENE_SIZE_PX // 3, SCENE_SIZE_PX // 3, 3), colour, "uint8").transpose(2, 0, 1)
            path = write_image(directory / f"visual-{day}.tif", values, georeference=coarse, driver="COG", nodata=0)
            properties = {"eo:cloud_cover": cloud_percent}
            add_item(f"S2_{day}", "sentinel-2-l2a", f"{day}T08:00:00Z", {"visual": path}, dry[0][1], **properties)
        server.bbox = shapely.geometry.shape(to_lonlat_geojson(shapely.box(0, 0, 420, 300))).bounds
        server.fallback_catalog = f"{server.url}/eodc"
        server.environment = exposure.publish_layers(directory, server.url) | {"PC_SDK_SAS_URL": f"{server.url}/token"}
        with serve_items(server, items):
            yield server

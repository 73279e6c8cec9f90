"""Vector files cannot make GDAL request a URL."""

import http.server
import json
import threading

import pytest

import floodcore
from tests.scenes.helpers import write_text_file


def test_detect_makes_no_request_for_vector_reference(pair, tmp_path):
    requested_paths = []

    class RecordingHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/x.geojson"
        ogr_vrt = (
            "<OGRVRTDataSource><OGRVRTLayer"
            f' name="x"><SrcDataSource>{url}</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>'
        )
        linked = json.dumps(
            {"type": "FeatureCollection", "crs": {"type": "link", "properties": {"href": url}}, "features": []}
        )
        texts = {f"r.{suffix}": ogr_vrt for suffix in ("geojson", "gpkg", "shp", "kml")}
        texts |= {
            "crs.geojson": linked,
            "link.kml": f"<kml><NetworkLink><Link><href>{url}</href></Link></NetworkLink></kml>",
        }
        for name, text in texts.items():
            with pytest.raises(floodcore.InputError):
                floodcore.detect(
                    pair["pre"], pair["post"], tmp_path / "run", "otsu", write_text_file(tmp_path / name, text)
                )
        server.shutdown()
    assert requested_paths == []

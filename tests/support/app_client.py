"""A lightweight client for Streamlit's WebSocket protocol, so that twenty can share two cores with the server."""

import base64
import json
import math
import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect


class AppClient:
    def __init__(self, url, query=""):
        self.url, self.query, self.elements, self.errors, self.polling = url, query, [], [], None
        self.socket = ExitStack().enter_context(
            connect(
                url.replace("http", "ws") + "/_stcore/stream",
                max_size=None,
                open_timeout=60,
                proxy=None,
                ping_interval=None,
            )
        )

    def run_page(self, page="", click=None, fragment=""):
        message = BackMsg()
        state = message.rerun_script
        state.query_string, state.page_name, state.fragment_id, state.is_auto_rerun = (
            self.query,
            page,
            fragment,
            bool(fragment),
        )
        if click:
            button = next(element.button for element in self.elements if element.button.label == click)
            state.widget_states.widgets.add(id=button.id, trigger_value=True)
        self.socket.send(message.SerializeToString())
        while True:
            reply = ForwardMsg.FromString(self.socket.recv(120))
            kind, element = reply.WhichOneof("type"), reply.delta.new_element
            if kind == "new_session":
                self.elements = []
            elif kind == "page_info_changed":
                self.query = reply.page_info_changed.query_string
            elif kind == "auto_rerun":
                self.polling = reply.auto_rerun
            elif kind == "delta":
                self.elements.append(element)
                self.errors += (
                    [str(element)]
                    if element.HasField("exception") or element.alert.format == element.alert.ERROR
                    else []
                )
            elif kind == "script_finished" and reply.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                return self

    def wait_for_element(self, predicate):
        """Poll at the interval that the page requests, and return the first element that satisfies `predicate`."""
        deadline = time.monotonic() + 300
        while not (matches := [element for element in self.elements if predicate(element)]):
            assert not self.errors and self.polling and time.monotonic() < deadline, self.errors
            time.sleep(self.polling.interval)
            self.run_page(fragment=self.polling.fragment_id)
        return matches[0]

    def load_map(self):
        """Wait for the map, fetch the tiles of a 1000-pixel view, and return the URL template of the flood tiles."""
        component = self.wait_for_element(lambda element: element.HasField("component_instance")).component_instance
        arguments = json.loads(component.json_args)
        setup, state = (
            json.loads(base64.b64decode(re.search(r'floodMap.\w+\(map_div, "(.*?)"', arguments[key])[1]))
            for key in ("script", "feature_group")
        )
        (south, west), (north, east) = setup["bounds"]
        zoom = round(math.log2(1000 / 256 * 360 / (east - west)))
        columns = [int((lon + 180) / 360 * 2**zoom) for lon in (west, east)]
        rows = [int((1 - math.asinh(math.tan(math.radians(lat))) / math.pi) / 2 * 2**zoom) for lat in (north, south)]
        for layer in ("after", "flood"):
            for x in range(columns[0], columns[1] + 1):
                for y in range(rows[0], rows[1] + 1):
                    with urllib.request.urlopen(
                        self.url + state["tiles"][layer].removeprefix("../..").format(layers=layer, z=zoom, x=x, y=y)
                    ) as tile:
                        assert tile.read().startswith(b"\x89PNG")
        return state["tiles"]["flood"]


def run_concurrent_clients(url, client_count, sample):
    """Have `client_count` clients open the app at once, then map `sample`. Returns them, with both latencies."""

    def run_client(_):
        start_time, client = time.monotonic(), AppClient(url)
        client.run_page().load_map()
        client.latencies_s = [time.monotonic() - start_time]
        client.run_page("new_map")
        start_time = time.monotonic()
        client.tiles = client.run_page("new_map", click=sample).load_map()
        client.latencies_s.append(time.monotonic() - start_time)
        return client

    with ThreadPoolExecutor(client_count) as pool:
        return list(pool.map(run_client, range(client_count)))

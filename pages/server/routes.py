"""HTTP routes for the map's scripts, tiles, uploads and downloads, and the server's lifespan."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from pathlib import Path

import numpy as np
import streamlit as st
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles

from floodcore.errors import FloodcoreError, InputError
from floodcore.io.raster import limit_gdal_cache
from floodcore.messages import i18n
from floodcore.rendering import leaflet
from floodcore.service import manual, tiles, workspace
from floodcore.service.jobs.scheduler import get_scheduler
from floodcore.service.jobs.worker import to_error_message
from floodcore.service.tasks import archive, detection
from pages.server import document

CLEANUP_INTERVAL_S = 600
JOB_POLL_INTERVAL_S = 0.05
STATIC_DIRECTORY = Path(__file__).parents[1] / "static"


def build_route_url(path: str) -> str:
    """Return the URL of the route `path`. Without a base path it is relative, for proxies that strip a prefix."""
    return f"{document.get_base_path() or '.'}/floodcore/{path}"


def get_max_upload_mb() -> int:
    return int(st.get_option("server.maxUploadSize"))


def _use_request_locale(request: Request) -> AbstractContextManager[None]:
    return i18n.use_locale(i18n.negotiate_language([request.query_params.get("language", "")]))


def _wrap_map_handler(handler: Callable[[Request], Response]) -> Callable[[Request], Response]:
    """Wrap `handler` to use the request's locale, return 404 for invalid requests, and allow private caching."""

    def handle_request(request: Request) -> Response:
        try:
            with _use_request_locale(request):
                response = handler(request)
        except KeyError, ValueError, FloodcoreError:
            return Response(status_code=404)
        response.headers["Cache-Control"] = "private, max-age=3600"
        return response

    return handle_request


def _parse_tile_coordinates(request: Request) -> tuple[int, int, int]:
    zoom, x, y = (int(request.path_params[axis]) for axis in "zxy")
    if not -12 <= zoom <= 24 or max(abs(x), abs(y)) > 2**25:
        raise ValueError(f"tile coordinates are out of range: {zoom=}, {x=}, {y=}")
    return zoom, x, y


def _parse_floats(text: str) -> list[float]:
    return np.asarray_chkfinite(text.split(","), float).tolist()


def serve_map_script(request: Request) -> Response:
    return Response(leaflet.bundle_scripts(), media_type="text/javascript")


def serve_tile(request: Request) -> Response:
    png_bytes = tiles.render_tile(
        request.path_params["token"], request.path_params["layers"], *_parse_tile_coordinates(request)
    )
    return Response(png_bytes, media_type="image/png")


def serve_world_tile(request: Request) -> Response:
    zoom, x, y = _parse_tile_coordinates(request)
    if zoom < 0:
        raise ValueError(f"zoom must not be negative for a world tile, got {zoom}")
    return Response(tiles.render_world_tile(zoom, x, y), media_type="image/png")


def serve_map_features(request: Request) -> Response:
    return JSONResponse(tiles.get_map_features(request.path_params["token"]))


def serve_world_features(request: Request) -> Response:
    return JSONResponse(tiles.get_world_features(_parse_floats(request.query_params["bbox"])))


def serve_pixel_popup(request: Request) -> Response:
    x, y = _parse_floats(request.query_params["at"])
    return JSONResponse(tiles.get_pixel_popup(request.path_params["token"], x, y))


async def _import_event(user_workspace: workspace.Workspace, path: Path, name: str) -> None:
    """Import the event file `path` in a job, and raise its error, which the uploader then shows."""
    job = await asyncio.to_thread(archive.submit_event_import, user_workspace, path, name)
    while not job.finished.is_set():  # a blocking wait would hold a thread that other uploads need
        await asyncio.sleep(JOB_POLL_INTERVAL_S)
    if job.error:
        raise FloodcoreError(job.error.code, **job.error.parameters)


async def _receive_upload(request: Request, name: str) -> None:
    try:
        target = tiles.upload_tokens[request.path_params["token"]]
        size_bytes = int(request.headers["content-length"])  # the server reads no more than this
    except (KeyError, ValueError) as error:
        raise InputError("upload_expired", name) from error
    if size_bytes > get_max_upload_mb() * 2**20:
        raise InputError("upload_too_large", name, most_mb=get_max_upload_mb())
    await asyncio.to_thread(target.workspace.check_free_space, name, size_bytes)
    with workspace.create_work_directory() as work_directory:
        with (work_directory / "upload").open("wb") as file:
            async for chunk in request.stream():
                await asyncio.to_thread(file.write, chunk)
        if isinstance(target, tiles.EventImportTarget):
            await _import_event(target.workspace, work_directory / "upload", name)
        else:
            await asyncio.to_thread(target.event.add_upload, target.role, name, work_directory / "upload")


async def handle_upload(request: Request) -> Response:
    """Stream an upload to disk. Streamlit's uploader would hold the whole file in memory."""
    try:
        await _receive_upload(request, request.query_params.get("name", ""))
    except ClientDisconnect:
        return Response(status_code=400)
    except (FloodcoreError, OSError) as error:
        with _use_request_locale(request):
            return PlainTextResponse(to_error_message(error).format_text("app"), 422)
    return Response(status_code=204)


def serve_download(request: Request) -> Response:
    try:
        path = tiles.get_download_path(request.path_params["token"], request.path_params["name"])
    except KeyError:
        return PlainTextResponse("This link has expired. Ask for the file again under Downloads.", 404)
    return FileResponse(path, filename=path.name)


ROUTER = Router(
    [
        Route("/tiles/{token}/{layers}/{z}/{x}/{y}.png", _wrap_map_handler(serve_tile)),
        Route("/places/{token}", _wrap_map_handler(serve_map_features)),
        Route("/point/{token}", _wrap_map_handler(serve_pixel_popup)),
        Route("/world/{z}/{x}/{y}.png", _wrap_map_handler(serve_world_tile)),
        Route("/world/places", _wrap_map_handler(serve_world_features)),
        Route("/upload/{token}", handle_upload, methods=["PUT"]),
        Route("/download/{token}/{name}", serve_download),
        Mount("/manual", StaticFiles(directory=manual.DOCS_DIRECTORY / "images")),
        Route("/map/{version}.js", _wrap_map_handler(serve_map_script)),
    ]
)


@asynccontextmanager
async def manage_lifespan() -> AsyncIterator[None]:
    async def clean_up_periodically() -> None:
        while True:
            await asyncio.to_thread(workspace.remove_expired_directories)
            await asyncio.sleep(CLEANUP_INTERVAL_S)

    detection.warm_up_worker()
    cleanup_task = asyncio.create_task(clean_up_periodically())
    with limit_gdal_cache():
        yield
    cleanup_task.cancel()
    get_scheduler().stop()

"""Starts the server before the library is imported, so that the browser loads its scripts during the slow imports.

This module must import nothing heavy. Sessions and the routes of `routes.py` wait until those imports have finished.
"""

import asyncio
import importlib
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from types import ModuleType

from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from pages.server import document

IMPORT_SWITCH_INTERVAL_S = 0.0005  # at Python's 5 ms, each read of a static file would wait that long for the GIL


class DeferredRoutes:
    """The ASGI app and the lifespan of `routes.py`, which it imports in the background."""

    _loading_task: asyncio.Task[ModuleType]

    async def _load_routes(self, exit_stack: AsyncExitStack) -> ModuleType:
        default_interval_s = sys.getswitchinterval()
        sys.setswitchinterval(IMPORT_SWITCH_INTERVAL_S)
        try:
            routes = await asyncio.to_thread(importlib.import_module, "pages.server.routes")
            await exit_stack.enter_async_context(routes.manage_lifespan())
            # Not `streamlit_folium`, which must be imported in a session to register its component.
            await asyncio.to_thread(importlib.import_module, "folium.plugins")
        except Exception:
            signal.raise_signal(signal.SIGINT)  # stops the server, and `manage_lifespan` then reports the error
            raise
        finally:
            sys.setswitchinterval(default_interval_s)
        return routes

    @asynccontextmanager
    async def manage_lifespan(self, app: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as exit_stack:
            self._loading_task = asyncio.create_task(self._load_routes(exit_stack))
            yield
            await self._loading_task

    def defer_sessions(self, app: ASGIApp) -> ASGIApp:
        """Return `app` with its WebSockets delayed: two threads that import the same packages can deadlock."""

        async def handle_connection(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "websocket":
                await asyncio.shield(self._loading_task)
            await app(scope, receive, send)

        return handle_connection

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        routes = await asyncio.shield(self._loading_task)
        await routes.ROUTER(scope, receive, send)


_deferred_routes = DeferredRoutes()
ROUTES = [document.build_index_route(), Mount(f"{document.get_base_path()}/floodcore", _deferred_routes)]
MIDDLEWARE = [Middleware(_deferred_routes.defer_sessions)]
manage_lifespan = _deferred_routes.manage_lifespan

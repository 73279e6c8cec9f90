"""Sign Planetary Computer asset URLs with a SAS token, which expires in 45 minutes or less.

The official client is not used, because its token request has no timeout and its cache cannot be cleared.
"""

import functools
import os
from urllib.parse import urlsplit

from floodcore.catalog import endpoints, http
from floodcore.catalog.endpoints import Catalogue

STORAGE_HOST = ".blob.core.windows.net"


@functools.cache
def _fetch_token(url: str) -> str:
    key = os.environ.get("PC_SDK_SUBSCRIPTION_KEY")
    response = http.request_with_retries("GET", url, headers={"Ocp-Apim-Subscription-Key": key} if key else None)
    with http.translate_parse_errors(url):
        return str(response.json()["token"])


def sign_url(href: str, catalogue: Catalogue) -> str:
    url_parts = urlsplit(href)
    host = url_parts.hostname or ""
    has_signer = catalogue.is_planetary_computer or "PC_SDK_SAS_URL" in os.environ
    if not has_signer or not host.endswith(STORAGE_HOST) or url_parts.query:
        return href
    account = host.partition(".")[0]
    container = url_parts.path.lstrip("/").partition("/")[0]
    token = _fetch_token(f"{endpoints.get_service_url('PC_SDK_SAS_URL')}/{account}/{container}")
    return f"{href}?{token}"


def clear_token_cache() -> None:
    _fetch_token.cache_clear()

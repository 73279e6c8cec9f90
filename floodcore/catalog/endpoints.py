"""URLs of the external services. Environment variables override them, for a mirror or a self-hosted server."""

import os
from dataclasses import dataclass

from floodcore.utils import hashing

PLANETARY_COMPUTER = "https://planetarycomputer.microsoft.com/api/stac/v1"
DEFAULT_COLLECTION = "sentinel-1-rtc"
GRD_COLLECTION = "sentinel-1-grd"
EODC = "https://stac.eodc.eu/api/v1"
EODC_COLLECTION = "SENTINEL1_SIG0_20M"
DEFAULT_URLS = {
    "PC_SDK_SAS_URL": "https://planetarycomputer.microsoft.com/api/sas/v1/token",
    "FLOODCORE_POPULATION_URL": "https://jeodpp.jrc.ec.europa.eu/ftp/jrc-opendata/GHSL/GHS_POP_GLOBE_R2023A",
    "FLOODCORE_BOUNDARIES_URL": "https://www.geoboundaries.org/api/current/gbOpen",
    "FLOODCORE_OVERPASS_URL": "https://overpass-api.de/api/interpreter",
}


def get_service_url(variable: str) -> str:
    return (os.environ.get(variable) or DEFAULT_URLS[variable]).rstrip("/")


@hashing.register_key_name("Catalogue")
@dataclass(frozen=True)
class Catalogue:
    """One collection of a STAC API."""

    address: str = PLANETARY_COMPUTER
    collection: str = DEFAULT_COLLECTION

    @property
    def is_planetary_computer(self) -> bool:
        return self.address.rstrip("/") == PLANETARY_COMPUTER

    @property
    def is_eodc(self) -> bool:
        return self.collection == EODC_COLLECTION

    @property
    def is_grd(self) -> bool:
        return self.collection == GRD_COLLECTION

    @property
    def grd_alternative(self) -> Catalogue | None:
        """The collection of raw products in the same API, which is tried before `fallback`."""
        return Catalogue(self.address, GRD_COLLECTION) if self.collection == DEFAULT_COLLECTION else None

    @property
    def fallback(self) -> Catalogue | None:
        """The fallback catalogue. A user-supplied catalogue has none unless FLOODCORE_FALLBACK_CATALOG is set."""
        fallback_url = os.environ.get("FLOODCORE_FALLBACK_CATALOG") or (EODC if self.is_planetary_computer else "none")
        return (
            None
            if fallback_url == "none" or self.collection != DEFAULT_COLLECTION
            else Catalogue(fallback_url, EODC_COLLECTION)
        )

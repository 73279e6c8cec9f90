"""The file conventions of each scene provider. To add a provider, add an entry to `PROVIDERS`."""

import re
from dataclasses import dataclass
from typing import Literal

MaskRule = Literal["nonzero", "zero", "one"]  # which values mark valid pixels


@dataclass(frozen=True)
class SceneProvider:
    name: str
    pattern: str  # searched in the file name, band names and PROJECT tag, ignoring case
    units: str | None = None
    integer_scale: float | None = None  # turns its unsigned integers into amplitude
    mask: MaskRule | None = None
    is_rendered: bool = False  # an image for display, though it may be stored as floats
    has_polarisation_in_names: bool = False  # so a file with no polarisation in its name is not backscatter
    orbit: str | None = None  # a pattern with the groups `track`, `direction` or both
    credit: str | None = None  # beyond that of Copernicus


UNKNOWN_PROVIDER = SceneProvider("unknown", "")
PROVIDERS = (
    *(
        SceneProvider(
            "ASF HyP3",
            rf"_RTC\d\d_[A-Z]_[gs]{letter}[uw][nf][ec][dm]_",
            units,
            mask="one",
            has_polarisation_in_names=True,
        )
        for letter, units in (("p", "power"), ("d", "db"), ("a", "amplitude"))
    ),
    SceneProvider(
        "OPERA RTC-S1",
        r"(?<![a-z0-9])opera(?![a-z0-9])|_T\d{3}-\d{6}-IW",
        units="power",
        mask="zero",
        orbit=r"_T(?P<track>\d{3})-\d{6}-IW",
    ),
    SceneProvider(
        "Digital Earth Africa",
        r"s1_rtc_[0-9A-F]+_[NS]\d\d[EW]\d{3}_",
        units="power",
        mask="one",
        has_polarisation_in_names=True,
    ),
    SceneProvider(
        "EODC",
        r"SIG0_\d{8}T\d{6}_+V[VH]_",
        units="db",
        orbit=r"_V[VH]_(?P<direction>[AD])(?P<track>\d{3})_",
        credit="TU Wien and EODC",
    ),
    SceneProvider(
        "openEO WorldCereal", r"S1-SIGMA0-V[VH]", integer_scale=10 ** (-83 / 20)
    ),  # dB = 20 log10(value) - 83
    SceneProvider("Copernicus Browser, rendered", r"(decibel|linear)[_ ]gamma0", is_rendered=True),
    SceneProvider("Copernicus Browser, raw", r"\(raw\)", units="power"),
    SceneProvider("Planetary Computer", r"\.rtc$", units="power", credit="Catalyst and Microsoft, CC BY 4.0"),
    SceneProvider("pyroSAR", r"S1[A-D]__IW___[AD]_", orbit=r"__IW___(?P<direction>[AD])_"),
)


def find_provider(*texts: str | None) -> SceneProvider:
    text = "\n".join(filter(None, texts))
    matches = (provider for provider in PROVIDERS if re.search(provider.pattern, text, re.IGNORECASE | re.MULTILINE))
    return next(matches, UNKNOWN_PROVIDER)

"""The standalone HTML map, which embeds the app's layers and scripts and needs no network."""

import functools
import html
import json
from pathlib import Path
from string import Template

from floodcore.analysis.exposure.check_first import list_check_first_places
from floodcore.analysis.exposure.impact import Impact
from floodcore.analysis.layer_warnings import collect_layer_warnings, describe_layer_counts
from floodcore.messages import i18n
from floodcore.presentation import summary
from floodcore.presentation.provenance import Provenance
from floodcore.rendering import leaflet, legend
from floodcore.rendering.features import MapFeatures
from floodcore.reports import embedded_images
from floodcore.results.result import Result

MAX_PAGE_BYTES = 4_800_000  # so that it can be emailed
PAGE_TEMPLATE = Template("""<!doctype html>
<html lang="$language"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<title>$title</title>$meta_tags
<script>$script</script>
<style>
body { margin: 0; font: 15px system-ui, sans-serif; color: #192332; }
header, footer { padding: 6px 16px; }
h1 { font-size: 20px; margin: 4px 0; }
header p, footer p { margin: 4px 0; }
.first-screen { display: flex; flex-direction: column; min-height: 94dvh; }
#map { flex: 1 0 62dvh; --page-chrome-height: 30dvh; }
#map.maximized { --page-chrome-height: 0px; }
.warning { padding: 4px 8px; background: #fff3cd; }
</style>
<div class="first-screen"><header dir="$direction"><h1><bdi>$title</bdi></h1>$summary</header><div id="map"></div></div>
<footer dir="$direction">$notes</footer>
<script>
const [config, state] = $data;
const map = L.map("map", { zoomSnap: 0.25, ...(config.georeferenced ? {} : { crs: L.CRS.Simple }) });
floodMap.initialize(map, config);
floodMap.update(map, state);
</script></html>
""")


def _to_script_json(value: object) -> str:
    """Return `value` as JSON in which a "</script>" in a name cannot close the script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _format_paragraphs(*texts: str, css_class: str = "") -> str:
    return "".join(f'<p class="{css_class}">{html.escape(text)}</p>' for text in texts)


def _describe_downsampling(result: Result) -> list[str]:
    if embedded_images.compute_overlay_view(result.grid)[1] == 1:
        return []
    return [
        i18n.tr(
            "This large map is drawn with less detail, so very small patches of flood or of ground that was not"
            " observed may be missing. The figures count them all."
        )
    ]


def write_webpage(
    result: Result, path: Path, flood_impact: Impact | None, features: MapFeatures, result_provenance: Provenance
) -> None:
    """Write the HTML map of `result` to `path`, in the current locale."""
    legend_layers = legend.build_map_layers(result, features)
    config = {"bounds": leaflet.to_leaflet_bounds(result.grid), "georeferenced": bool(result.grid.crs)}
    overlay_names = [name for name in legend.SINGLE_RESULT_LAYERS if name in legend_layers]
    images = embedded_images.render_overlay_images(result, features, overlay_names)
    state = leaflet.build_locale_state() | {
        "legend": leaflet.serialize_legend([result], legend_layers, features.optical),
        "images": images,
        "features": leaflet.serialize_features(features),
        "shapes": [leaflet.build_extent_feature(result.grid)],
        "tools": [],
    }
    headline = " · ".join(
        f"{name}: {value} ({note})" for name, value, note in summary.build_first_page_metrics(result, flood_impact)
    )
    warnings = [
        warning.format_text("app")
        for warning in (*summary.collect_result_warnings(result), *collect_layer_warnings(flood_impact))
    ]
    check_first = summary.describe_check_first(
        flood_impact.check_first if flood_impact else list_check_first_places(result)
    )
    simulated = [i18n.tr(summary.SIMULATED_NOTICE)] if result.is_simulated else []
    notes = [
        *(summary.describe_access_counts(flood_impact) if flood_impact else ()),
        *describe_layer_counts(flood_impact),
        *_describe_downsampling(result),
        i18n.tr(summary.RADAR_LIMITATIONS_NOTICE),
        f"{summary.describe_method(result)} {result_provenance.credits}",
        summary.get_translation_notice(),
    ]
    render_page = functools.partial(
        PAGE_TEMPLATE.substitute,
        language=i18n.current_language.get(),
        direction=i18n.get_text_direction(),
        title=html.escape(result.record.title),
        summary=_format_paragraphs(summary.format_pair_dates(result), headline)
        + _format_paragraphs(*simulated, *filter(None, [check_first]), *warnings, css_class="warning"),
        meta_tags="".join(
            f'<meta name="{name}" content="{html.escape(text)}">' for name, text in result_provenance.to_dict().items()
        ),
        notes=_format_paragraphs(*notes),
        script=leaflet.bundle_scripts(),
    )
    free_bytes = MAX_PAGE_BYTES - len(render_page(data=_to_script_json([config, state])).encode())
    images |= embedded_images.render_background_images(result, features, free_bytes)
    path.write_text(render_page(data=_to_script_json([config, state])), "utf-8")

"""Text summaries of a result in the current locale, shared by the app, the command line and the reports."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from floodcore.analysis.exposure.check_first import CheckFirstRow
from floodcore.analysis.exposure.impact import DistrictRow, ExposureTotals, Impact
from floodcore.analysis.missing_layers import list_other_warnings, summarize_missing_layers
from floodcore.analysis.temporal.change import compute_coverage_fraction, find_mismatches, get_coverage_warnings
from floodcore.geo.grid import Grid
from floodcore.messages import i18n
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import ENGLISH, current_language, mark_translatable, tr, tr_count
from floodcore.presentation.formatting import (
    format_amount,
    format_km2,
    format_number,
    format_percentage,
    format_period,
    format_population_range,
    format_rounded_count,
    round_count,
)
from floodcore.presentation.labels import (
    CORRECTION_LABELS,
    FLOODED_EXPOSURE_LABELS,
)
from floodcore.results.metrics import Scores
from floodcore.results.result import Result, can_detect_pre_event_water
from floodcore.results.threshold_warnings import compute_disagreement_fraction
from floodcore.scenes.source import SourceMetadata

HeadlineMetric = tuple[str, str, str]  # a label, a value and a note
RADAR_LIMITATIONS_NOTICE = mark_translatable(
    "Radar misses most water among buildings and under forest, and wind can hide open water. Ground that is not"
    " marked may still be flooded. Check on the ground before acting."
)
EXCLUSION_MASK_NOTICE = mark_translatable(
    "Hidden ground was imaged, but a flood there may not show. It is possibly flooded where the mapped flood is near it"
    " or around it. Probably flooded is a guess from the DEM: it lies below the water and joins the flood."
)
ACCESS_NOTICE = mark_translatable(
    "Open means that no flood was seen on the route, and that it avoids hidden ground that is possibly flooded."
    " A route through that ground is unknown."
)
CHECK_FIRST_NOTICE = mark_translatable(
    "Radar cannot see a flood on this ground, and the mapped flood is near it or around it."
)
DATA_CREDIT = mark_translatable("Contains modified Copernicus Sentinel data.")
SIMULATED_NOTICE = mark_translatable("Simulated scenes and layers: this is not a real flood or a real place.")
MACHINE_TRANSLATION_NOTICE = mark_translatable("This translation is machine-made, and no one has reviewed it.")


def _append_coverage_gaps(total_text: str, amounts: ExposureTotals, format_value: Callable[[float], str]) -> str:
    """Return `total_text` followed by the possibly flooded and unobserved `amounts`, which exclude the flood."""
    hidden = amounts["hidden_beside_flood"]
    unobserved = amounts["unobserved"]
    values = {"whole": total_text, "hidden": format_value(hidden), "unobserved": format_value(unobserved)}
    if hidden > 0.5 and unobserved > 0.5:
        return tr("{whole}; another {hidden} possibly flooded, and {unobserved} not observed", **values)
    if hidden > 0.5:
        return tr("{whole}; another {hidden} possibly flooded", **values)
    return tr("{whole}; another {unobserved} not observed", **values) if unobserved > 0.5 else total_text


def format_population_total(population: ExposureTotals) -> str:
    return _append_coverage_gaps(
        tr("of about {count} on the map", count=format_rounded_count(population["mapped"])),
        population,
        format_rounded_count,
    )


def format_population_note(impact: Impact) -> str:
    """Return the text beside the flooded population: the total, any gap in the layer, and any assumed unit."""
    note = format_population_total(impact.totals["people"])
    if fraction := impact.population_nodata_share:
        note = tr("{note}; no population data on {share:.0%} of the map", note=note, share=fraction)
    if "population" in impact.assumed_units:
        note = tr("{note}; assuming people per cell", note=note)
    return note


def translate_district_table(impact: Impact) -> list[DistrictRow]:
    """Return `impact.district_table` with the name of the row for no district in the current language."""
    outside = impact.outside_districts
    return [*impact.districts, outside | {"district": tr(outside["district"])}] if outside else impact.districts


def describe_access_counts(impact: Impact) -> list[str]:
    """Return a sentence of access counts for the settlements and one for the facilities, omitting empty groups."""
    if not impact.access:
        return []
    sentences = []
    for label, rows in ((tr("Settlements"), impact.access.settlements), (tr("Facilities"), impact.access.facilities)):
        states = Counter(row["access"] for row in rows)
        counts = {"cut_off": states["cut off"], "unknown": states["unknown"], "open": states["open"]}
        if rows:
            sentences.append(
                tr("{noun}: {cut_off:,} cut off, {unknown:,} unknown, {open:,} open.", noun=label, **counts)
            )
    return sentences


def build_total_metrics(impact: Impact) -> list[HeadlineMetric]:
    """Return a metric for each exposure type in `impact.totals`."""
    entries = []
    for kind, label in FLOODED_EXPOSURE_LABELS.items():
        if not (amounts := impact.totals.get(kind)):
            continue
        if kind == "people":
            entries.append((tr(label), format_population_range(amounts), format_population_note(impact)))
            continue
        total_text = tr("of {count:,.0f} on the map", count=amounts["mapped"])
        note = _append_coverage_gaps(total_text, amounts, lambda count: i18n.format_number(count, ",.0f"))
        entries.append((tr(label), format_amount(kind, amounts["flooded"]), note))
    return entries


def _describe_exclusion(result: Result, impact: Impact | None) -> tuple[str, str]:
    """Return the formatted fraction of the map under the exclusion mask, and an explanatory note."""
    hidden_fraction = result.hidden_share
    if impact and impact.hidden:  # land cover and a DEM refine the scene-derived mask
        statistics = result.figures
        mapped_km2 = (statistics.observed_km2 or 0) + (statistics.unobserved_km2 or 0)
        hidden_fraction = impact.totals["area_km2"]["hidden"] / mapped_km2
    if hidden_fraction is None:
        return tr("not measured"), tr("a picture cannot tell where a flood would not show")
    value = (
        f"<{i18n.format_number(0.01, '.0%')}"
        if 0 < hidden_fraction < 0.01
        else i18n.format_number(hidden_fraction, ".0%")
    )
    if result.can_detect_forest or impact and impact.land_cover:
        return value, tr("towns, forest or dark ground, where a flood may not show")
    return tr("{share} or more", share=value), tr("towns or dark ground; forest could not be measured")


def build_coverage_metrics(result: Result, impact: Impact | None = None) -> list[HeadlineMetric]:
    """Return the metrics of the unobserved fraction and of the exclusion mask."""
    note = tr("of this map. That ground, and all ground beyond the map, may be flooded")
    return [
        (tr("Not observed"), format_percentage(result.figures.unobserved_share), note),
        (tr("Hidden from radar"), *_describe_exclusion(result, impact)),
    ]


def _is_partly_outside(row: DistrictRow, shape: Any, grid: Grid) -> bool:
    """Return whether a district extends beyond `grid`. `row` describes its total area; `shape` is clipped to `grid`."""
    left, top, right, bottom = shape.bounds
    if min(left, top, grid.width - right, grid.height - bottom) > 0.01 or not row["observed_km2"]:
        return False
    on_map_km2 = shape.area * grid.compute_pixel_area_m2((left + right) / 2, (top + bottom) / 2) / 1e6
    return bool(row["unobserved_share"] and row["observed_km2"] > 1.005 * on_map_km2 * (1 - row["unobserved_share"]))


def describe_partial_districts(result: Result, impact: Impact) -> str:
    """Return a note on the districts that extend beyond the map, or "" if there are none."""
    districts = zip(impact.districts, impact.district_shapes, strict=True)
    if not (count := sum(_is_partly_outside(row, shape, result.grid) for row, shape in districts)):
        return ""
    return tr_count(
        "{count:,} district reaches beyond the map. Its figures leave out the ground there, which may be flooded too.",
        "{count:,} districts reach beyond the map. Their figures leave out the ground there, which may be flooded too.",
        count,
    )


def build_flood_metric(result: Result) -> HeadlineMetric:
    statistics = result.figures
    if statistics.flood_share is None:
        return tr("Flooded"), tr("unknown"), tr("none of this ground was observed")
    value = (
        format_percentage(statistics.flood_share)
        if statistics.flood_area_km2 is None
        else format_km2(statistics.flood_area_km2)
    )
    if disputed_fraction := compute_disagreement_fraction(result.record, result.threshold):
        note = tr("the default model finds {share:.0%} of it dry", share=disputed_fraction)
    elif statistics.flood_area_km2 is None:
        note = tr("of the picture, which has no scale")
    elif area_range_km2 := statistics.flood_area_range_km2:
        note = tr(
            "{low} very likely, up to {high} possible",
            low=format_number(area_range_km2[0]),
            high=format_number(area_range_km2[1]),
        )
    else:
        note = tr("this model gives no range")
    return tr("Flooded"), value, note


def _build_pre_event_water_metric(result: Result) -> HeadlineMetric:
    label = tr("Water before the event")
    if not can_detect_pre_event_water(result.record):
        return label, tr("not measured"), tr("this model cannot find it in a picture")
    area = result.figures.earlier_water_km2
    return (
        label,
        format_percentage(result.figures.earlier_water_share) if area is None else format_km2(area),
        tr("not counted as flood"),
    )


def build_possibly_flooded_metrics(impact: Impact | None) -> list[HeadlineMetric]:
    """Return a metric of the hidden area that is possibly flooded, and one of its probably flooded part, if nonzero."""
    totals = impact.totals if impact else {}
    if not ((area := totals.get("area_km2")) and area["hidden_beside_flood"]):
        return []
    note = tr("hidden from radar, and near the flood or enclosed by it")
    metrics = [(tr("Possibly flooded"), format_km2(area["hidden_beside_flood"]), note)]
    if area["probably_flooded"]:
        note = tr("of that ground: a guess from its height")
        if "people" in totals and (count := totals["people"]["probably_flooded"] or 0) > 0.5:
            note = tr_count(
                "{note}; about {count:,} person lives there",
                "{note}; about {count:,} people live there",
                round_count(count),
                note=note,
            )
        metrics.append((tr("Probably flooded"), format_km2(area["probably_flooded"]), note))
    return metrics


def build_nonzero_coverage_metrics(result: Result, impact: Impact | None = None) -> list[HeadlineMetric]:
    """Return `build_coverage_metrics` without the unobserved fraction if it is 0."""
    return build_coverage_metrics(result, impact)[0 if result.figures.unobserved_share else 1 :]


def build_first_page_metrics(result: Result, impact: Impact | None = None) -> list[HeadlineMetric]:
    """Return the metrics of the app's first screen and the briefing's first page. The flooded area is the first."""
    flood_metric, secondary_metric, _ = build_headline_metrics(result, impact)
    has_population = impact and "people" in impact.totals
    is_zero = (
        not has_population and can_detect_pre_event_water(result.record) and not result.figures.earlier_water_share
    )
    return [
        flood_metric,
        *([] if is_zero else [secondary_metric]),
        *build_possibly_flooded_metrics(impact),
        *build_nonzero_coverage_metrics(result, impact),
    ]


def format_check_first_amount(row: CheckFirstRow) -> str:
    """Format the population of `row` or, if it is unknown, its built-up area."""
    if row["people"] is None:
        return tr("{area} built up", area=format_km2(row["built_up_km2"]))
    return tr_count("about {count:,} person", "about {count:,} people", round_count(row["people"]))


def describe_check_first(rows: Sequence[CheckFirstRow], max_names: int = 3) -> str:
    """Return a sentence that names the first `max_names` of `rows` with their amounts, or "" if there are none."""
    names = [
        tr("{name} ({amount})", name=row["district"], amount=format_check_first_amount(row)) for row in rows[:max_names]
    ]
    return tr("Check first, where radar cannot see the flood: {names}.", names=i18n.join_names(names)) if names else ""


def build_headline_metrics(result: Result, impact: Impact | None = None) -> list[HeadlineMetric]:
    """Return three metrics: flooded area, exposed population (or else pre-event water), and unobserved fraction."""
    secondary_metric = _build_pre_event_water_metric(result)
    if impact and (population := impact.totals.get("people")):
        secondary_metric = (
            tr("People on flooded ground"),
            format_population_range(population),
            format_population_note(impact),
        )
    unobserved, (_, hidden, _) = build_coverage_metrics(result, impact)
    note = tr("of this map; hidden from radar: {share}; neither means dry", share=hidden)
    return [build_flood_metric(result), secondary_metric, (*unobserved[:2], note)]


def collect_result_warnings(result: Result) -> list[Message]:
    """Return the warnings of `result`, with its missing layers as one, and a notice if it has an area of interest."""
    area_notices = [Message("limited_to_area")] if result.record.has_area else []
    return list_other_warnings(result.warnings) + summarize_missing_layers(result.warnings) + area_notices


def describe_agreement(metrics: Scores) -> str:
    if metrics["oa"] is None:
        return tr("The reference covers none of the observed ground.")
    recall_sentence = (
        tr("The reference shows no flood here.")
        if metrics["recall"] is None
        else tr("The map finds {share:.0%} of the flood in the reference.", share=metrics["recall"])
    )
    precision_sentence = (
        tr("The map marks none.")
        if metrics["precision"] is None
        else tr("The reference confirms {share:.0%} of what the map marks.", share=metrics["precision"])
    )
    return f"{recall_sentence} {precision_sentence}"


def format_scene_dates(scene: SourceMetadata) -> str:
    if not scene.baseline:
        return format_period(scene.date)
    median = tr_count("the median of {count} date", "the median of {count} dates", len(scene.baseline))
    return tr("{median}, the latest {date}", median=median, date=format_period(scene.date)) if scene.date else median


def format_pair_dates(result: Result) -> str:
    before, after = result.record.inputs.pre, result.record.inputs.post
    if not (before.date or before.baseline or after.date):
        return tr("Acquisition dates unknown")
    return tr("Before: {before} · After: {after}", before=format_scene_dates(before), after=format_scene_dates(after))


def get_data_credit(result: Result) -> str:
    return tr(SIMULATED_NOTICE if result.is_simulated else DATA_CREDIT)


def get_translation_notice() -> str:
    """Return the machine translation notice in the current locale, or "" in English."""
    return "" if current_language.get() == ENGLISH else tr(MACHINE_TRANSLATION_NOTICE)


def describe_method(result: Result) -> str:
    model = result.record.model
    text = tr("Model {name}", name=model.name)
    if model.graded:
        text = tr("Model {name}, flood from a {threshold:.0%} chance", name=model.name, threshold=result.threshold)
    if applied_corrections := [tr(CORRECTION_LABELS[entry.kind], **vars(entry)) for entry in result.record.corrections]:
        text = tr("{model}; {corrections}", model=text, corrections=tr(", ").join(applied_corrections))
    return f"{text}."


def collect_change_warnings(earlier: Result, later: Result, areas: dict[str, float]) -> list[Message]:
    warnings = get_coverage_warnings(compute_coverage_fraction(earlier, areas)) + find_mismatches(earlier, later)
    warnings += [Message("of_earlier", warning=warning) for warning in list_other_warnings(earlier.warnings)]
    warnings += [Message("of_later", warning=warning) for warning in list_other_warnings(later.warnings)]
    area_by_class = {name.rpartition("_")[0]: amount for name, amount in areas.items()}
    if area_by_class["undecided"] > 0.05 * (area_by_class["still_flooded"] + area_by_class["receded"]):
        warnings.append(Message("undecided_flood"))
    return warnings


def _format_with_source(value: str, source: str) -> str:
    return tr("{value} (from {source})", value=tr(value), source=tr(source))


def build_band_rows(scene: SourceMetadata) -> list[dict[str, str | int]]:
    """Return a table row for each band of `scene`: its file, polarisation, units and nodata value."""
    units = {"db": "dB"}
    return [
        {
            "file": band.file,
            "band": band.band,
            "polarisation": _format_with_source(band.polarisation, band.polarisation_from),
            "units": _format_with_source(units.get(band.units, band.units), band.units_from),
            "nodata": ", ".join([band.nodata or tr("untagged"), *band.masks]),
        }
        for band in scene.bands
    ]


def describe_scene(scene: SourceMetadata) -> str:
    size = {"width": scene.width, "height": scene.height}
    descriptions = [
        tr("{width:,} x {height:,} pixels of {metres:g} m", metres=scene.pixel_m, **size)
        if scene.pixel_m
        else tr("{width:,} x {height:,} pixels, no georeference", **size),
        format_scene_dates(scene),
        tr("orbit {number}", number=scene.relative_orbit) if scene.relative_orbit else "",
        tr(scene.direction) if scene.direction else "",
    ]
    text = tr(", ").join(filter(None, descriptions)) + "."
    if scene.preprocessed_from:
        text += " " + tr("Preprocessed from raw GRD: {products}.", products=", ".join(scene.preprocessed_from))
    return f"{text} " + tr("Ignored: {files}.", files=", ".join(scene.ignored[:8])) if scene.ignored else text

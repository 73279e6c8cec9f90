"""The three to six key messages that open a briefing, in the current locale."""

from collections.abc import Sequence
from typing import NamedTuple

from floodcore.analysis.exposure.impact import Impact
from floodcore.analysis.roads.accessibility import AccessReport, AccessState
from floodcore.analysis.temporal.change import (
    MAX_PARTIAL_COVERAGE,
    compute_coverage_fraction,
    get_coverage_warnings,
    is_same_pass,
)
from floodcore.messages.i18n import join_names, tr, tr_count
from floodcore.presentation import formatting, summary
from floodcore.results.result import Result
from floodcore.results.threshold_warnings import compute_disagreement_fraction

MAX_NAMES = 3
HIGH_UNOBSERVED_FRACTION = 0.25  # at or above this fraction, the coverage message comes first


class ChangeSummary(NamedTuple):
    earlier_result: Result
    areas: dict[str, float]  # from `compare_results`

    @property
    def coverage_fraction(self) -> float:
        return compute_coverage_fraction(self.earlier_result, self.areas)

    @property
    def is_partial(self) -> bool:
        return self.coverage_fraction <= MAX_PARTIAL_COVERAGE

    def format_area(self, name: str) -> str:
        """Format the area of the change class `name`, such as "receded", with its unit."""
        if f"{name}_km2" in self.areas:
            return formatting.format_km2(self.areas[f"{name}_km2"])
        return tr_count("{count:,} pixel", "{count:,} pixels", round(self.areas[f"{name}_pixels"]))

    def has_area(self, name: str) -> bool:
        return bool(self.areas.get(f"{name}_km2") or self.areas.get(f"{name}_pixels"))


def _describe_extent(result: Result) -> str:
    statistics = result.figures
    if statistics.flood_share is None:
        return tr("None of this ground was observed, so the map cannot say whether it is flooded.")
    if not statistics.flood_share:
        return tr("Radar shows no flood on the ground that it observed. That does not prove that there is none.")
    flood_percentage = formatting.format_percentage(statistics.flood_share)
    if statistics.flood_area_km2 is None:
        text = tr("Radar shows flood on {share} of the observed picture, which has no scale.", share=flood_percentage)
    elif added_km2 := result.added_flood_km2:
        text = tr(
            "{area} is flooded: {radar} seen by radar, and {added} added from another source.",
            area=formatting.format_km2(statistics.flood_area_km2),
            radar=formatting.format_km2(max(statistics.flood_area_km2 - added_km2, 0)),
            added=formatting.format_km2(added_km2),
        )
    else:
        area = formatting.format_km2(statistics.flood_area_km2)
        text = tr(
            "Radar shows {area} of flood, which is {share} of the observed ground.", area=area, share=flood_percentage
        )
    if disputed_fraction := compute_disagreement_fraction(result.record, result.threshold):
        text += " " + tr("This is in doubt: the default model finds {share:.0%} of it dry.", share=disputed_fraction)
    return text


def _format_warnings(impact: Impact, code: str) -> list[str]:
    return [warning.format_text("app") for warning in impact.warnings if warning.code == code]


def _describe_location(impact: Impact, town_names: Sequence[str]) -> str:
    districts = zip(impact.district_labels, impact.districts, strict=True)
    if worst_districts := [label for label, row in districts if row["flooded_km2"]][:MAX_NAMES]:
        text = tr("Worst hit: {names}.", names=join_names(worst_districts))
        return " ".join([text, *_format_warnings(impact, "flood_outside_districts")])
    return tr("The worst flooding is near {names}.", names=join_names(town_names[:MAX_NAMES])) if town_names else ""


def _describe_population(impact: Impact, town_names: Sequence[str]) -> str:
    population = impact.totals.get("people")
    location_sentence = _describe_location(impact, town_names)
    if not (population and population["mapped"]):
        sentences = [location_sentence, tr("People were not counted, because there is no map of the population.")]
    elif population["high"]:
        sentences = [
            tr(
                "An estimated {count} people live on ground seen flooded.",
                count=formatting.format_population_range(population),
            ),
            location_sentence,
        ]
    else:
        sentences = [tr("The map of the population shows no one on ground that was seen flooded."), location_sentence]
    sentences[1:1] = _format_warnings(impact, "population_gap")
    return " ".join(sentences).strip()


def _describe_possible_flood(impact: Impact) -> str:
    sentences = [summary.describe_check_first(impact.check_first, MAX_NAMES)]
    if (population := impact.totals.get("people")) and population["hidden_beside_flood"] > 0.5:
        count = formatting.format_rounded_count(population["hidden_beside_flood"])
        sentences.append(tr("In all, about {count} more live on hidden ground that is possibly flooded.", count=count))
    if probable_km2 := impact.totals["area_km2"]["probably_flooded"] if impact.totals else None:
        area = formatting.format_km2(probable_km2)
        sentences.append(tr("By its height, {area} of hidden ground is probably flooded.", area=area))
    return " ".join(sentences).strip()


def _format_access_counts(access: AccessReport, state: AccessState) -> str:
    """Format the counts in `state`, such as "3 settlements and 1 facility". Return "" if there are none."""
    counts = []
    if count := sum(row["access"] == state for row in access.settlements):
        counts.append(tr_count("{count:,} settlement", "{count:,} settlements", count))
    if count := sum(row["access"] == state for row in access.facilities):
        counts.append(_format_facility_count(count))
    return join_names(counts)


def _describe_infrastructure(impact: Impact) -> str:
    sentences = []
    access = impact.access or AccessReport()
    if cut_off := _format_access_counts(access, "cut off"):
        sentences.append(tr("Cut off by road: {names}.", names=cut_off))
    if unknown := _format_access_counts(access, "unknown"):
        sentences.append(tr("Access unknown: {names}.", names=unknown))
    flooded = {kind: amounts["flooded"] for kind, amounts in impact.totals.items()}
    flooded_counts = []
    if count := round(flooded.get("facilities", 0)):
        flooded_counts.append(_format_facility_count(count))
    if count := round(flooded.get("buildings", 0)):
        flooded_counts.append(tr_count("{count:,} building", "{count:,} buildings", count))
    if road_km := flooded.get("road_km"):
        flooded_counts.append(tr("{length} km of road", length=formatting.format_amount("road_km", road_km)))
    if flooded_counts:
        sentences.append(tr("In the flood: {names}.", names=join_names(flooded_counts)))
    if "facilities" in impact.totals and (count := round(impact.totals["facilities"]["hidden_beside_flood"])):
        sentences.append(tr("Possibly flooded: {names}.", names=_format_facility_count(count)))
    return " ".join(sentences)


def _format_facility_count(count: int) -> str:
    return tr_count("{count:,} facility", "{count:,} facilities", count)


def qualify_partial_pass(
    metrics: Sequence[summary.HeadlineMetric], change: ChangeSummary | None
) -> list[summary.HeadlineMetric]:
    """Return `metrics`, whose first is the flooded area, with the coverage of a partial pass stated in them."""
    if not (change and change.is_partial):
        return list(metrics)
    (_, flooded_area, flood_note), *other_metrics = metrics
    unobserved_label = tr("Not observed")
    unobserved_note = tr(
        "of the earlier pass's ground, with {area} of flood then", area=change.format_area("flood_not_seen_again")
    )
    return [
        (tr("Flooded, in the {share:.0%} seen again", share=change.coverage_fraction), flooded_area, flood_note),
        (unobserved_label, formatting.format_percentage(1 - change.coverage_fraction), unobserved_note),
        *(metric for metric in other_metrics if metric[0] != unobserved_label),
    ]


def describe_trend(result: Result, change: ChangeSummary | None) -> str:
    """Describe `change` since the previous pass. Return "" if there is none, or if it is the same pass as `result`."""
    if not change or is_same_pass(change.earlier_result, result):
        return ""
    text = tr(
        "Since the last pass: {new} newly flooded and {receded} receded.",
        new=change.format_area("newly_flooded"),
        receded=change.format_area("receded"),
    )
    if change.has_area("flood_not_seen_again"):
        area = change.format_area("flood_not_seen_again")
        text += " " + tr("Earlier flood that was not observed this time: {area}.", area=area)
    return " ".join(
        [*(warning.format_text("app") for warning in get_coverage_warnings(change.coverage_fraction)), text]
    )


def _describe_coverage_gaps(result: Result, impact: Impact) -> str:
    (_, unobserved, _), (_, hidden, _) = summary.build_coverage_metrics(result, impact)
    sentences = []
    if result.figures.unobserved_share:
        sentences.append(tr("{share} of the map was not observed.", share=unobserved))
    if (population := impact.totals.get("people")) and population["unobserved"] > 0.5:
        sentences.append(
            tr_count(
                "About {count:,} person lives there.",
                "About {count:,} people live there.",
                formatting.round_count(population["unobserved"]),
            )
        )
    if result.hidden_share is None:
        sentences.append(tr("Towns and forest can hide a flood from radar."))
    else:
        sentences.append(tr("On {share} of the map, a flood could be hidden from radar.", share=hidden))
    sentences.append(tr("Do not take that ground, or any beyond the map, to be dry."))
    return " ".join(sentences)


def build_key_messages(
    result: Result, impact: Impact | None = None, change: ChangeSummary | None = None, town_names: Sequence[str] = ()
) -> list[str]:
    """Return the key messages about `result`, in order of importance.

    Args:
        result: The flood map.
        impact: Its impact, if there are layers.
        change: The change since the previous pass, if there is one.
        town_names: The towns near the worst flooding, which are named if no district is flooded.

    Example:
        >>> build_key_messages(result, floodcore.impact(result, layers))[0]
        'Radar shows 33.8 km² of flood, which is 26.8% of the observed ground.'
    """
    impact = impact or Impact()
    findings = [
        _describe_extent(result),
        _describe_population(impact, town_names),
        _describe_possible_flood(impact),
        _describe_infrastructure(impact),
        describe_trend(result, change),
    ]
    coverage_message = _describe_coverage_gaps(result, impact)
    messages = (
        [coverage_message, *findings]
        if result.figures.unobserved_share >= HIGH_UNOBSERVED_FRACTION
        else [*findings, coverage_message]
    )
    if change and change.is_partial and (trend := describe_trend(result, change)):
        messages = [trend, *(message for message in messages if message != trend)]
    return [message for message in messages if message]

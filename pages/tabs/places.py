"""The Places tab: the country, the nearest towns and the largest flood patches."""

import streamlit as st

from floodcore.layers import gazetteer
from floodcore.messages.i18n import tr
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun
from floodcore.service.tasks import queries
from pages.components import jobs, tables, widgets
from pages.components.session import escape_markdown


def render_places_tab(run: EventRun, result: Result) -> None:
    if not result.grid.crs:
        st.write(tr("This map has no georeference, so its place is unknown."))
        return
    if not (nearby_places := jobs.wait_for_result(queries.query_nearest_places(run, result))):
        return
    widgets.render_warnings(nearby_places.warnings)
    if nearby_places.country:
        st.write(
            escape_markdown(
                tr("Country: {country}, judged by the towns around the map.", country=nearby_places.country)
            )
        )
    if nearby_places.patches:
        st.subheader(tr("The largest patches of flood, and the places in or within 1 km of each"), anchor=False)
        rows = nearby_places.patches
        tables.render_map_linked_table(
            run,
            "named-patches",
            rows,
            lambda index: (tables.to_multipoint(run, [rows[index]]), tr("Patch {number}", number=index + 1)),
        )
        st.caption(tr("A place is one point here, so one that is not named may still be partly flooded."))
    if nearby_places.towns:
        st.subheader(tr("Towns, with their distance from the middle of the map"), anchor=False)
        tables.render_point_table(run, "towns", nearby_places.towns, "name")
        st.caption(
            escape_markdown(f"{tr('Most places with fewer than 1,000 people are not listed.')} {gazetteer.CREDIT}")
        )

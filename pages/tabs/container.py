"""The tab bar under the flood map."""

import functools
from collections.abc import Callable

import streamlit as st

from floodcore.messages.i18n import tr
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun
from floodcore.service.tasks.analysis import ImpactTaskOutput
from pages.components import session
from pages.tabs import downloads, impact
from pages.tabs.accuracy import render_accuracy_tab
from pages.tabs.corrections import render_corrections_tab
from pages.tabs.details import render_details_tab
from pages.tabs.places import render_places_tab


def render_tabs(
    run: EventRun, result: Result | None, impact_output: ImpactTaskOutput | None, change_status: downloads.ChangeStatus
) -> None:
    """Render the open tab. `result` is the corrected result, or None while corrections are pending."""

    def require_corrected_result(render_section: Callable[[EventRun, Result], None]) -> Callable[[], None]:
        pending_text = tr("This will be here once your corrections are applied.")
        return lambda: render_section(run, result) if result else st.write(pending_text)

    tab_renderers: dict[str, Callable[[], None]] = {
        tr("Impact"): lambda: impact.render_impact_tab(run, result, impact_output),
        tr("Places"): require_corrected_result(render_places_tab),
        tr("Corrections"): lambda: render_corrections_tab(run, result),
        tr("Accuracy"): require_corrected_result(functools.partial(render_accuracy_tab, impact_output=impact_output)),
        tr("Downloads"): require_corrected_result(
            functools.partial(downloads.render_downloads_tab, change_status=change_status, impact_output=impact_output)
        ),
        tr("Details"): lambda: render_details_tab(run, result or run.uncorrected_result),
    }
    for tab, render_tab in zip(
        st.tabs(list(tab_renderers), key="section", on_change="rerun"), tab_renderers.values(), strict=True
    ):
        if tab.open:
            with tab, session.display_errors():
                render_tab()

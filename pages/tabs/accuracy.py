"""The Accuracy tab: metrics against the reference."""

import streamlit as st

from floodcore.messages.i18n import tr
from floodcore.presentation import labels, summary
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun
from floodcore.service.tasks.analysis import ImpactTaskOutput
from pages.components import tables, widgets


def render_accuracy_tab(run: EventRun, result: Result, impact_output: ImpactTaskOutput | None) -> None:
    if not (metrics := result.metrics):
        st.write(
            tr("No reference was given, so this map's accuracy is unknown. The Compare page gives second opinions.")
        )
        return
    legend_hint = tr(
        "Choose Errors in the map's legend to see where they differ: false alarms are yellow, and missed flood is"
        " magenta."
    )
    st.write(f"{summary.describe_agreement(metrics)} {legend_hint}")
    widgets.render_reference_warning(result)
    tables.render_table([{heading: metrics[key] for key, heading in labels.METRIC_LABELS.items()}])
    st.caption(
        tr(
            "Flood IoU is the flood that both agree on, as a share of the flood that either marks: 1 is perfect."
            " Overall accuracy is flattering, because most ground is dry. Only ground that was both observed and"
            " labelled counts."
        )
    )
    if impact_output and impact_output.impact and (rows := impact_output.impact.district_accuracy):
        st.subheader(tr("Accuracy in each flooded district"), anchor=False)
        tables.render_table(rows)

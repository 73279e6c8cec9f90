"""Run with `streamlit run app.py`, or `floodcore app`."""

import streamlit as st

from pages.server.startup import MIDDLEWARE, ROUTES, manage_lifespan

app = st.App("pages/navigation.py", routes=ROUTES, middleware=MIDDLEWARE, lifespan=manage_lifespan)

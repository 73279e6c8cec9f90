"""The Help page: starting points and the manual."""

import streamlit as st

from floodcore.service import manual
from pages.components import session
from pages.server import routes

st.title("Help", anchor=False)
with st.container(horizontal=True):
    st.page_link("find_scenes.py", label="I have a place and a date", icon=":material/search:")
    st.page_link("new_map.py", label="I have radar scenes, or want a sample", icon=":material/upload:")
    st.page_link("models.py", label="Which model can I trust?", icon=":material/fact_check:")
topics = manual.load_topics()
topic_name = (
    requested_topic if (requested_topic := st.query_params.get("topic", "")) in topics else manual.DEFAULT_TOPIC
)
titles = {name: topic.title for name, topic in topics.items()}
widget_options = session.bind_selectbox("topic", titles, topic_name, lambda name: st.query_params.update(topic=name))
st.selectbox("Page of the manual", width=420, **widget_options)
with st.container(width=900):
    st.markdown(manual.rewrite_links(topics[topic_name].text, "help?topic=", routes.build_route_url("manual")))

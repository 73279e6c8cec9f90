"""The application layer of the app, independent of Streamlit."""

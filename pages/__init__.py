"""The Streamlit pages. Their file names are their URLs."""

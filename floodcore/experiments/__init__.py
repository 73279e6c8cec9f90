"""The paper's experiment on the user's labelled data."""

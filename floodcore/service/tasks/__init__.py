"""The tasks that pages submit as jobs."""

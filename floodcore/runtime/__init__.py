"""Device selection, and the OpenVINO and TensorFlow inference backends."""

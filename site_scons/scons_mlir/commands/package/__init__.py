"""`package` and `wheel`, and the build record that goes into the archive."""

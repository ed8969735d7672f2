"""`package`, and the build record that goes into its archive."""

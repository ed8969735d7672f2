"""Records the files and the environment variables that a stage really reads."""

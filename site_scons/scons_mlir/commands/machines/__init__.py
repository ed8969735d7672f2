"""The machine on which `run`, `check`, `bench` and `tune` start their programs."""

"""`bench`: times a model and each of its kernels."""

"""The half of `pytorch.py` that runs in the pinned PyTorch, beside the exporter."""

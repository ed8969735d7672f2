"""What the sweeps that run in the pinned PyTorch share."""

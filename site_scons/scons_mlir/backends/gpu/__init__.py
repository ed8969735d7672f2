"""What all GPUs share: joined launches, matrix products and shared reductions."""

"""What decides a stage's output, as digests."""

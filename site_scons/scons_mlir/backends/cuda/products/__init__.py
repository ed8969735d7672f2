"""Matrix products and convolutions, tiled through shared memory."""

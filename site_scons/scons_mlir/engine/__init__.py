"""Running stages, and remembering what they made."""

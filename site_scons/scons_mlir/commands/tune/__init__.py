"""`tune`: searches for faster schedules."""

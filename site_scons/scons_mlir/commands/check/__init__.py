"""Compares a built model with an independent reference, and finds the kernel that is at fault."""

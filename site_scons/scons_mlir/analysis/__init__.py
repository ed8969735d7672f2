"""Typed views of ops, for the questions that passes and back ends ask."""

"""A stage as an SCons rule."""

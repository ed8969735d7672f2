"""Stages and pipelines: what a build does, as plain data."""

from scons_mlir.stage.pipeline import Pipeline
from scons_mlir.stage.stage import MODEL, Makes, Stage, TextEdit, Transform

__all__ = ["MODEL", "Makes", "Pipeline", "Stage", "TextEdit", "Transform"]

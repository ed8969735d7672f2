"""Outputs of stages, kept by what made them."""

from scons_mlir.cache.folder import FolderCache

__all__ = ["FolderCache"]

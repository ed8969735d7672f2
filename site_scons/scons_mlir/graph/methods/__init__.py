"""The Mlir* methods of an environment."""

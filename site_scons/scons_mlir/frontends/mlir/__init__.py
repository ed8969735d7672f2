"""MLIR text and bytecode, of any release from 17 on."""

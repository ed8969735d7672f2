"""The program that reads an ONNX file. It runs in another interpreter, never in the build's.

It makes the graph simple enough for torch-mlir's importer, and then lowers what that gives as any
file in the torch dialect. `judging` and what it imports need neither PyTorch nor torch-mlir.
"""

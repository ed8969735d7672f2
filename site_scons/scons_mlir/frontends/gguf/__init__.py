"""GGUF files and GGUF's quantised types, turned into an ordinary checkpoint's folder.

Only `steps` is imported while the graph is made. The rest needs NumPy and the gguf package.
"""

"""The rules that take a model to objects, and link them."""

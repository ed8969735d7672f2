"""A model as a C library with a header, and as a Python module over that library."""

"""The rules of the commands that work on a finished build."""

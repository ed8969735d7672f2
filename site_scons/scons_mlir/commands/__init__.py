"""The work of the commands, each in its own folder. None of it imports SCons."""

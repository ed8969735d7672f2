"""An SCons tool that turns ML models into native executables through MLIR."""

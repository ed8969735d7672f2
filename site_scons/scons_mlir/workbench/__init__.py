"""`scons-mlir problem`: one kernel or stub as a small project of its own."""

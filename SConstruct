from SCons.Script import DefaultEnvironment, Environment

import scons_mlir

DefaultEnvironment(tools=[])  # or every build would first search for compilers
env = Environment(tools=[scons_mlir.generate])
env.MlirModels("models")

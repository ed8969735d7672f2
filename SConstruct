from SCons.Script import Environment

import scons_mlir

env = Environment(tools=[scons_mlir.generate])
env.MlirModels("models")

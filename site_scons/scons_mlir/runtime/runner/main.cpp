// The main of any model that has none of its own.

#include "scons_mlir/runner.h"

int main(int argc, char **argv) { return scons_mlir::runGeneric(argc, argv); }

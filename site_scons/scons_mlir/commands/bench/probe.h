#include <cstdint>
#include <initializer_list>

/// Before each call of a kernel. Returns the function to call, which may be a candidate of it.
void *enterKernel(const char *name, void *function);
/// After it, with the call's indices and sizes. True if what it wrote is to be traced.
bool leaveKernel(const char *name, std::initializer_list<int64_t> indices);

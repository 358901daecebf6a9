// Preloaded into a client, this adds its device allocations to the mock's log of kernels. Two adapters use
// freed addresses again in different orders, so their logs can only be compared by allocation and offset.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

template <class Function> Function *real(const char *name) {
  return reinterpret_cast<Function *>(dlsym(dlopen("libur_loader.so.0", RTLD_LAZY | RTLD_NOLOAD), name));
}

// A line is one write, so that the mock's lines cannot come between its parts.
template <class... Values> void note(const char *format, Values... values) {
  static const int log =
      open(std::getenv("MOCK_XE_DISPATCHES"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
  char line[64];
  int length = std::snprintf(line, sizeof line, format, values...);
  if (write(log, line, length) != length)
    std::abort();
}

} // namespace

extern "C" int urUSMDeviceAlloc(void *context, void *device, void *desc, void *pool, size_t size,
                                void **memory) {
  static auto allocate = real<decltype(urUSMDeviceAlloc)>("urUSMDeviceAlloc");
  int result = allocate(context, device, desc, pool, size, memory);
  if (result == 0)
    note("allocated %zx %zx\n", reinterpret_cast<size_t>(*memory), size);
  return result;
}

extern "C" int urUSMFree(void *context, void *memory) {
  static auto release = real<decltype(urUSMFree)>("urUSMFree");
  note("freed %zx\n", reinterpret_cast<size_t>(memory));
  return release(context, memory);
}

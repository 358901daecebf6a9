// Starts with a default queue, as many programs do, and then works on OpenCL's device if it sees one.
#include <sycl/queue.hpp>
#include <sycl/usm.hpp>

int main() {
  sycl::queue queue;
  for (const sycl::device &device : sycl::device::get_devices())
    if (device.get_backend() == sycl::backend::opencl)
      queue = sycl::queue(device);
  void *memory = sycl::malloc_device(64, queue);
  queue.memset(memory, 0, 64).wait();
  sycl::free(memory, queue);
}

// What programs do that keeps zeal from helping them. The argument chooses one habit.
#include <string>
#include <sycl/sycl.hpp>

namespace experimental = sycl::ext::oneapi::experimental;

class plain;
class with_buffer;
class odd_one;
class numbered;

// Starts with a default queue, as many programs do, and then works on OpenCL's device if it sees one.
static void prefer_opencl() {
  sycl::queue queue;
  for (const sycl::device &device : sycl::device::get_devices())
    if (device.get_backend() == sycl::backend::opencl)
      queue = sycl::queue(device);
  void *memory = sycl::malloc_device(64, queue);
  queue.memset(memory, 0, 64).wait();
  sycl::free(memory, queue);
}

// Steps of launches, with something that may keep them from being replayed.
static void run_steps(const std::string &obstacle) {
  sycl::queue queue(sycl::gpu_selector_v, sycl::property::queue::in_order{});
  int *data = sycl::malloc_device<int>(1, queue), pageable = 0;
  int *shared = obstacle == "two" ? sycl::malloc_shared<int>(1, queue) : nullptr;
  int *pinned = sycl::malloc_host<int>(1, queue);
  sycl::buffer<int> buffer(1);
  for (int step = 0; step < 40; ++step) {
    for (int launch = 0; launch < 60; ++launch) {
      if (obstacle == "two") {
        const experimental::properties cooperative{experimental::use_root_sync};
        queue.parallel_for<odd_one>(sycl::nd_range<1>(1, 1), cooperative,
                                    [=](sycl::nd_item<1>) { *shared = 1; });
      } else if (obstacle == "numbered") {
        queue.single_task<numbered>([=] { *data = launch == 30 ? step : 0; });
      } else if (obstacle == "buffer") {
        queue.submit([&](sycl::handler &handler) {
          sycl::accessor value(buffer, handler, sycl::write_only, sycl::no_init);
          handler.single_task<with_buffer>([=] { value[0] = launch; });
        });
      } else {
        queue.single_task<plain>([=] { *data = launch; });
        if (launch % 2 == 1)
          queue.memcpy(data, obstacle == "pinned" ? pinned : &pageable, sizeof(int));
      }
    }
    queue.wait();
  }
  for (int *memory : {data, shared, pinned})
    sycl::free(memory, queue);
}

int main(int, char **argv) { argv[1] == std::string("opencl") ? prefer_opencl() : run_steps(argv[1]); }

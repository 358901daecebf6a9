// Built with the device's address sanitizer. The argument picks a fault, whose line has a comment.
#include <string>
#include <sycl/sycl.hpp>

constexpr size_t N = 64;

__attribute__((noinline)) void store(int *data, size_t index) {
  data[index] = 1; // out-of-bounds
}

__attribute__((noinline)) int load(const int *data) {
  return *data; // use-after-free
}

int main(int argc, char **argv) {
  const std::string fault = argc > 1 ? argv[1] : "";
  sycl::queue queue(sycl::property::queue::in_order{});
  std::cout << "platform: " << queue.get_device().get_platform().get_info<sycl::info::platform::name>()
            << std::endl;
  int *data = sycl::malloc_device<int>(N, queue), *result = sycl::malloc_shared<int>(1, queue);

  const size_t shift = fault == "out-of-bounds";
  queue.parallel_for(sycl::nd_range<1>(N, 1),
                     [=](sycl::nd_item<1> item) { store(data, item.get_global_id(0) + shift); });
  queue.wait();

  // A freed pointer among a kernel's arguments would be reported on the host, before the kernel runs.
  int **hidden = sycl::malloc_shared<int *>(1, queue);
  *hidden = data;
  const bool free_early = fault == "use-after-free";
  if (free_early)
    sycl::free(data, queue);
  queue.single_task([=] { *result = load(*hidden); }).wait();
  std::cout << "result: " << *result << std::endl;

  if (!free_early)
    sycl::free(data, queue);
  sycl::free(hidden, queue);
  sycl::free(result, queue);
}

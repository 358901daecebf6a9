// Leaks on purpose. The test of `zeal run --leaks` finds the marked lines.
#include <sycl/queue.hpp>
#include <sycl/usm.hpp>

[[gnu::noinline]] bool scratch(sycl::queue &queue) {
  return sycl::malloc_device<char>(100, queue) != nullptr; // memory
}

int main() {
  auto *queue = new sycl::queue(); // queue
  sycl::free(sycl::malloc_device<char>(100, *queue), *queue);
  return !(scratch(*queue) && scratch(*queue) && scratch(*queue));
}

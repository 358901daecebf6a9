// Cases that leak on purpose, for the tests of `zeal run --leaks`.
#pragma once

#include "interop.hpp"

CASE(leaked_memory) {
  auto queue = ordered_queue();
  // The first is small enough to come from a pool, and the second is not.
  EXPECT(sycl::malloc_device<char>(1234, queue));
  EXPECT(sycl::malloc_host<char>(100'000'000, queue));
}

// Each keeps its context alive.
CASE(leaked_objects) {
  auto *queue = new sycl::queue(ordered_queue());
  new NativeEvent(queue->get_context());
}

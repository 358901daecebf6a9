// One accessor of each target and mode, for the timeline. Its test reads the "traced:" comments.
#pragma once

#include "harness.hpp"

// The older spellings are deprecated, and XPTI reports them all the same.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
CASE(accessors) {
  using mode = sycl::access::mode;
  auto queue = ordered_queue();
  std::vector<int> ones(N, 1);
  sycl::buffer<int> data(ones.data(), N);
  queue.submit([&](sycl::handler &h) {
    sycl::accessor in(data, h, sycl::read_only);   // traced: device read
    sycl::accessor out(data, h, sycl::write_only); // traced: device write
    sycl::local_accessor<int> scratch(1, h);       // traced: local read_write
    h.parallel_for(sycl::nd_range<1>(N, 1), [=](sycl::nd_item<1> item) {
      scratch[0] = in[item.get_global_id()];
      out[item.get_global_id()] = scratch[0] + 1;
    });
  });
  queue.submit([&](sycl::handler &h) {
    auto both = data.get_access<mode::read_write>(h);              // traced: device read_write
    data.get_access<mode::read_write>(h);                          // traced: device read_write
    data.get_access<mode::discard_write>(h);                       // traced: device discard_write
    data.get_access<mode::discard_read_write>(h);                  // traced: device discard_read_write
    data.get_access<mode::atomic>(h);                              // traced: device atomic
    data.get_access<mode::read, sycl::target::constant_buffer>(h); // traced: constant_buffer read
    h.parallel_for(N, [=](sycl::id<1> i) { both[i] += 1; });
  });
  queue.submit([&](sycl::handler &h) {
    sycl::accessor in(data, h, sycl::read_only_host_task); // traced: host_task read
    h.host_task([=] { expect_all(in, 3); });
  });
  sycl::host_accessor{data, sycl::read_only};  // traced: host read
  sycl::host_accessor{data, sycl::write_only}; // traced: host write
  sycl::host_accessor{data, sycl::read_write}; // traced: host read_write
  data.get_access<mode::discard_write>();      // traced: host discard_write
  data.get_access<mode::discard_read_write>(); // traced: host discard_read_write
}
#pragma clang diagnostic pop

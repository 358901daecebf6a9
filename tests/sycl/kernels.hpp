// Arguments, ranges, programs, and what a kernel can say to the host.
#pragma once

#include <cassert>
#include <numeric>

#include "harness.hpp"

CASE(local_memory) {
  constexpr size_t group = 64;
  auto queue = unordered_queue();
  sycl::buffer<int> result(N);
  queue.submit([&](sycl::handler &h) {
    sycl::accessor out(result, h, sycl::write_only, sycl::no_init);
    sycl::local_accessor<int> numbers(group, h);
    sycl::local_accessor<char> parities(group, h);
    h.parallel_for(sycl::nd_range<1>(N, group), [=](sycl::nd_item<1> item) {
      const size_t here = item.get_local_id(0), mirror = group - 1 - here;
      numbers[here] = item.get_global_id(0);
      parities[here] = here % 2;
      sycl::group_barrier(item.get_group());
      out[item.get_global_id()] = numbers[mirror] * 2 + parities[mirror];
    });
  });
  expect_each(sycl::host_accessor(result), N, [](size_t i) {
    const size_t mirror = i / group * group + group - 1 - i % group;
    return mirror * 2 + mirror % 2;
  });
}

CASE(struct_arguments) {
  struct Padded {
    char tag;
    long long wide;
    short steps[3];
    sycl::int3 vector;
    // Reached only through the struct, so a GPU needs the indirect-access flags for it.
    int *out;
    int *absent;
  };
  auto queue = ordered_queue();
  auto data = zeros(queue);
  const Padded argument{1, 1LL << 40, {2, 3, 4}, {10, 20, 30}, data.get(), nullptr};
  const long long zero = 0;
  int *null = nullptr;
  queue.parallel_for(N, [=](sycl::id<1> i) {
    const int nulls = (argument.absent == nullptr) + (null == nullptr);
    argument.out[i] =
        argument.tag + (argument.wide >> 33) + argument.steps[i % 3] + argument.vector.z() + zero + nulls;
  });
  queue.wait();
  expect_each(data, N, [](size_t i) { return 1 + 128 + (2 + i % 3) + 30 + 2; });
}

struct Line {
  int slope;
  char intercept;
};
constexpr sycl::specialization_id<int> repeat_count(1);
constexpr sycl::specialization_id<Line> line(Line{1, 0});

CASE(specialization_constants) {
  auto queue = ordered_queue();
  auto data = zeros(queue);
  auto launch = [&](auto specialize) {
    queue.submit([&](sycl::handler &h) {
      specialize(h);
      h.parallel_for(N, [out = data.get()](sycl::id<1> i, sycl::kernel_handler constants) {
        const Line l = constants.get_specialization_constant<line>();
        out[i] = constants.get_specialization_constant<repeat_count>() * (l.slope * i + l.intercept);
      });
    });
    queue.wait();
  };
  using Specialize = void (*)(sycl::handler &);
  launch(Specialize([](sycl::handler &) {}));
  expect_each(data, N, [](size_t i) { return i; });
  launch(Specialize([](sycl::handler &h) {
    h.set_specialization_constant<repeat_count>(3);
    h.set_specialization_constant<line>({2, 5});
  }));
  expect_each(data, N, [](size_t i) { return 3 * (2 * i + 5); });
}

CASE(reductions) {
  auto queue = ordered_queue();
  auto results = zeros(queue, 2);
  queue.parallel_for(sycl::range(N), sycl::reduction(&results[0], sycl::plus<>()),
                     [](sycl::id<1> i, auto &sum) { sum += static_cast<int>(i); });
  queue.parallel_for(sycl::nd_range<1>(N, 32), sycl::reduction(&results[1], sycl::maximum<>()),
                     [](sycl::nd_item<1> item, auto &most) { most.combine(item.get_global_id(0) % 700); });
  queue.wait();
  EXPECT_DATA(results[0] == N * (N - 1) / 2 && results[1] == 699);
}

CASE(sub_groups) {
  auto queue = ordered_queue();
  auto total = zeros(queue, 1);
  queue.parallel_for(sycl::nd_range<1>(N, 64), [total = total.get()](sycl::nd_item<1> item) {
    const int members = sycl::reduce_over_group(item.get_sub_group(), 1, sycl::plus<>());
    if (item.get_sub_group().leader())
      sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device>{ *total} += members;
  });
  queue.wait();
  EXPECT_DATA(total[0] == N);
}

// SYCL 2020 deprecates offsets, and programs still use them.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
CASE(ranges_with_offsets) {
  auto queue = ordered_queue();
  auto grid = zeros(queue);
  auto mark = [&](sycl::id<3> offset) {
    queue.parallel_for(sycl::nd_range<3>({2, 4, 6}, {1, 2, 3}, offset),
                       [grid = grid.get()](sycl::nd_item<3> item) {
                         const auto at = item.get_global_id();
                         grid[at[0] * 128 + at[1] * 16 + at[2]] += 1;
                       });
  };
  // The driver keeps an offset on the kernel, so the second launch shows whether it was cleared.
  mark({1, 2, 3});
  mark({0, 0, 0});
  queue.wait();
  expect_each(grid, N, [](size_t i) {
    auto inside = [&](size_t z, size_t y, size_t x) {
      return i / 128 - z < 2 && i / 16 % 8 - y < 4 && i % 16 - x < 6;
    };
    return inside(1, 2, 3) + inside(0, 0, 0);
  });
}
#pragma clang diagnostic pop

class BundledKernel;

CASE(compile_and_link) {
  auto queue = ordered_queue();
  auto data = zeros(queue);
  const auto id = sycl::get_kernel_id<BundledKernel>();
  const auto input = sycl::get_kernel_bundle<sycl::bundle_state::input>(queue.get_context(), {id});
  const auto bundle = sycl::link(sycl::compile(input));
  EXPECT(bundle.get_kernel(id).get_info<sycl::info::kernel_device_specific::work_group_size>(device()) > 0);
  queue.submit([&](sycl::handler &h) {
    h.use_kernel_bundle(bundle);
    h.parallel_for<BundledKernel>(N, [out = data.get()](sycl::id<1> i) { out[i] = 5; });
  });
  queue.wait();
  expect_all(data, 5);
}

template <class Action> sycl::exception thrown_by(Action action) {
  try {
    action();
  } catch (const sycl::exception &error) {
    return error;
  }
  fail(__FILE__, __LINE__, "expected an exception");
}

CASE(rejected_launches) {
  auto queue = ordered_queue();
  auto data = zeros(queue);
  auto launch = [&](size_t group, size_t local_bytes) {
    queue.submit([&](sycl::handler &h) {
      sycl::local_accessor<char> scratch(local_bytes, h);
      h.parallel_for(sycl::nd_range<1>(group, group), [=, out = data.get()](sycl::nd_item<1> item) {
        scratch[item.get_local_id(0)] = 1;
        sycl::group_barrier(item.get_group());
        out[item.get_global_id(0)] = scratch[0];
      });
    });
  };
  const size_t largest_group = device().get_info<sycl::info::device::max_work_group_size>();
  const size_t local_bytes = device().get_info<sycl::info::device::local_mem_size>();
  EXPECT(thrown_by([&] { launch(2 * largest_group, 2 * largest_group); }).code() == sycl::errc::nd_range);
  thrown_by([&] { launch(1, 2 * local_bytes); });
  // The queue is as good as before.
  append_digit(queue, data.get(), 4).wait();
  expect_all(data, 4);
}

CASE(device_printf) {
  auto queue = ordered_queue();
  queue.parallel_for(2, [](sycl::id<1> i) { experimental::printf("item %d says %d\n", int(i), 42); });
  queue.wait();
}

CASE(device_stream) {
  auto queue = ordered_queue();
  queue.submit([](sycl::handler &h) {
    sycl::stream out(256, 64, h);
    h.single_task([=] { out << "streamed " << 42 << sycl::endl; });
  });
  queue.wait();
}

inline void assert_below(size_t limit) {
  auto queue = ordered_queue();
  queue.parallel_for(4, [=](sycl::id<1> i) { assert(i[0] < limit && "past the limit"); });
  queue.wait();
}

CASE(device_assert_holds) { assert_below(4); }
CASE(device_assert_fails) { assert_below(3); }

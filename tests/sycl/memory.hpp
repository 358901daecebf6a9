// USM, buffers and device globals.
#pragma once

#include <array>
#include <numeric>

#include "harness.hpp"

CASE(usm) {
  auto queue = ordered_queue();
  std::vector<int> input(N), output(N);
  std::iota(input.begin(), input.end(), 0);
  for (auto kind : {sycl::usm::alloc::device, sycl::usm::alloc::host, sycl::usm::alloc::shared}) {
    auto data = allocate(queue, kind);
    EXPECT(sycl::get_pointer_type(data.get() + N / 2, queue.get_context()) == kind);
    queue.copy(input.data(), data.get(), N);
    append_digit(queue, data.get(), 7);
    queue.memset(data.get(), 0, 4 * sizeof(int));
    queue.copy(data.get(), output.data(), N).wait();
    expect_each(output, N, [](size_t i) { return i < 4 ? 0 : i * 10 + 7; });
  }
  EXPECT(sycl::get_pointer_type(input.data(), queue.get_context()) == sycl::usm::alloc::unknown);
}

CASE(usm_hints) {
  auto queue = ordered_queue();
  auto data = zeros(queue);
  queue.prefetch(data.get(), N * sizeof(int));
  queue.mem_advise(data.get(), N * sizeof(int), 0);
  append_digit(queue, data.get(), 1).wait();
  expect_all(data, 1);
}

template <size_t Size> void fill_between_guards(sycl::queue &queue) {
  constexpr size_t repeats = 37;
  std::array<unsigned char, Size> pattern;
  std::iota(pattern.begin(), pattern.end(), 1);
  auto bytes = zeros<unsigned char>(queue, (repeats + 2) * Size);
  queue.fill(bytes.get() + Size, pattern, repeats).wait();
  expect_each(bytes, (repeats + 2) * Size,
              [](size_t i) { return i < Size || i >= (repeats + 1) * Size ? 0 : i % Size + 1; });
}

CASE(usm_fills) {
  auto queue = ordered_queue();
  fill_between_guards<1>(queue);
  fill_between_guards<3>(queue);
  fill_between_guards<8>(queue);
  fill_between_guards<12>(queue);
  fill_between_guards<32>(queue);
}

CASE(usm_rectangles) {
  constexpr size_t from_pitch = 16, to_pitch = 32, width = 5, height = 7;
  auto queue = ordered_queue();
  auto from = zeros<char>(queue), to = zeros<char>(queue);
  queue.ext_oneapi_fill2d(from.get(), from_pitch, char{9}, width, height);
  queue.ext_oneapi_memcpy2d(to.get(), to_pitch, from.get(), from_pitch, width + 1, height + 1).wait();
  expect_each(to, N, [](size_t i) { return i % to_pitch < width && i / to_pitch < height ? 9 : 0; });
}

CASE(buffers) {
  auto queue = unordered_queue();
  std::vector<int> input(N), output(N);
  std::iota(input.begin(), input.end(), 0);
  {
    sycl::buffer in(input), out(output);
    sycl::buffer<int> threes(N);
    queue.submit([&](sycl::handler &h) { h.fill(sycl::accessor(threes, h, sycl::write_only), 3); });
    auto accumulate = [&](sycl::handler &h) {
      sycl::accessor a(in, h, sycl::read_only), b(threes, h, sycl::read_only);
      sycl::accessor sum(out, h);
      h.parallel_for(N, [=](sycl::id<1> i) { sum[i] += a[i] * b[i]; });
    };
    queue.submit(accumulate);
    {
      sycl::host_accessor sum(out);
      expect_each(sum, N, [](size_t i) { return 3 * i; });
      for (int &each : sum)
        each += 1;
    }
    queue.submit(accumulate);
  }
  expect_each(output, N, [](size_t i) { return 6 * i + 1; });
}

CASE(buffer_regions) {
  constexpr size_t side = 32;
  auto queue = unordered_queue();
  std::vector<int> input(N), output(N), corner(4 * 6);
  std::iota(input.begin(), input.end(), 0);
  {
    sycl::buffer<int, 2> from(input.data(), {side, side}), to(output.data(), {side, side});
    const sycl::range region(4, 6);
    queue.submit([&](sycl::handler &h) {
      h.copy(sycl::accessor(from, h, region, sycl::id(1, 2), sycl::read_only),
             sycl::accessor(to, h, region, sycl::write_only));
    });
    queue.submit(
        [&](sycl::handler &h) { h.copy(sycl::accessor(to, h, region, sycl::read_only), corner.data()); });
    queue.wait();
  }
  expect_each(corner, corner.size(), [](size_t i) { return (i / 6 + 1) * side + i % 6 + 2; });
  expect_each(output, N, [](size_t i) { return i / side < 4 && i % side < 6 ? i + side + 2 : 0; });
}

CASE(sub_buffers) {
  auto queue = unordered_queue();
  sycl::buffer<int> whole(N);
  sycl::buffer<int> upper(whole, N / 2, N / 2);
  queue.submit([&](sycl::handler &h) { h.fill(sycl::accessor(whole, h, sycl::write_only), 1); });
  queue.submit([&](sycl::handler &h) {
    sycl::accessor data(upper, h);
    h.parallel_for(N / 2, [=](sycl::id<1> i) { data[i] += 1; });
  });
  expect_each(sycl::host_accessor(whole), N, [](size_t i) { return i < N / 2 ? 1 : 2; });
}

inline experimental::device_global<int> global_counter;

CASE(device_globals) {
  auto queue = ordered_queue();
  int value = 40;
  queue.copy(&value, global_counter).wait();
  queue.single_task([] { global_counter.get() += 2; });
  queue.copy(global_counter, &value).wait();
  EXPECT_DATA(value == 42);
}

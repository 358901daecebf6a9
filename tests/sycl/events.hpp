// Events: their times, and their lives.
#pragma once

#include <chrono>

#include "harness.hpp"

struct Times {
  uint64_t submit, start, end;

  explicit Times(const sycl::event &event)
      : submit(event.get_profiling_info<sycl::info::event_profiling::command_submit>()),
        start(event.get_profiling_info<sycl::info::event_profiling::command_start>()),
        end(event.get_profiling_info<sycl::info::event_profiling::command_end>()) {}
};

CASE(profiling) {
  const sycl::property::queue::enable_profiling profiled;
  for (auto queue : {ordered_queue(profiled), unordered_queue(profiled)}) {
    auto data = zeros(queue), copy = zeros(queue);
    const auto slow = append_digit_slowly(queue, data.get(), 1);
    const auto copied = queue.copy(data.get(), copy.get(), N, slow);
    const Times first(slow), second(copied);
    EXPECT_DATA(first.start < first.end && first.end <= second.start && second.start <= second.end);
  }
}

CASE(submit_times) {
  auto queue = ordered_queue(sycl::property::queue::enable_profiling{});
  auto data = zeros(queue);
  const auto began = std::chrono::steady_clock::now();
  const Times times(append_digit_slowly(queue, data.get(), 1));
  const uint64_t elapsed = std::chrono::nanoseconds(std::chrono::steady_clock::now() - began).count();
  std::cout << "submit " << times.submit << ", start " << times.start << ", end " << times.end << std::endl;
  EXPECT_DATA(times.submit <= times.start && times.end - times.submit <= elapsed);
}

// Checks that two marks, made by `mark`, lie on either side of a kernel.
template <class Mark> void expect_bracket(Mark mark) {
  auto queue = ordered_queue(sycl::property::queue::enable_profiling{});
  auto data = zeros(queue);
  const sycl::event before = mark(queue), kernel = append_digit_slowly(queue, data.get(), 1);
  const sycl::event after = mark(queue);
  const Times opening(before), work(kernel), closing(after);
  EXPECT_DATA(0 < opening.end && opening.end <= work.start && work.end <= closing.end);
}

CASE(profiled_barriers) {
  expect_bracket([](sycl::queue &queue) { return queue.ext_oneapi_submit_barrier(); });
}

CASE(profiling_tags) {
  expect_bracket([](sycl::queue &queue) { return experimental::submit_profiling_tag(queue); });

  // A tag needs no profiling queue.
  auto queue = ordered_queue();
  auto data = zeros(queue);
  const auto before = experimental::submit_profiling_tag(queue);
  append_digit_slowly(queue, data.get(), 1);
  const auto after = experimental::submit_profiling_tag(queue);
  const Times opening(before), closing(after);
  EXPECT_DATA(opening.end < closing.end);
}

CASE(events_outlive_their_queue) {
  auto survivor = ordered_queue();
  auto data = zeros(survivor);
  const auto event = [&] {
    auto queue = ordered_queue(sycl::property::queue::enable_profiling{});
    return append_digit_slowly(queue, data.get(), 1);
  }();
  append_digit(survivor, data.get(), 2, {event}).wait();
  expect_all(data, 12);
  const Times times(event);
  EXPECT_DATA(times.start < times.end);
}

// The order of work within queues and between them.
#pragma once

#include <thread>

#include "harness.hpp"

namespace intel_queue = sycl::ext::intel::property::queue;

CASE(smoke) {
  auto queue = ordered_queue();
  auto data = zeros(queue);
  append_digit(queue, data.get(), 1);
  queue.ext_oneapi_submit_barrier();
  append_digit(queue, data.get(), 2);
  std::vector<int> result(N);
  queue.copy(data.get(), result.data(), N).wait();
  expect_all(result, 12);
}

CASE(host_tasks) {
  for (auto queue : {ordered_queue(), unordered_queue()}) {
    auto data = zeros(queue);
    const auto before = append_digit_slowly(queue, data.get(), 1);
    const auto task = queue.submit([&](sycl::handler &h) {
      h.depends_on(before);
      h.host_task([data = data.get()] { std::for_each_n(data, N, [](int &each) { each = each * 10 + 2; }); });
    });
    append_digit(queue, data.get(), 3, {task}).wait();
    expect_all(data, 123);
  }
}

CASE(two_queues) {
  auto first = ordered_queue(), second = ordered_queue();
  auto data = zeros(first);
  auto last = append_digit_slowly(first, data.get(), 1);
  for (int digit : {2, 3, 4, 5})
    last = append_digit(digit % 2 ? first : second, data.get(), digit, {last});
  last.wait();
  expect_all(data, 12345);
}

// PyTorch's pattern: one stream records an event, and another waits for it.
CASE(stream_handoff) {
  auto producer = ordered_queue(), consumer = ordered_queue();
  auto data = zeros(producer), copy = zeros(producer);
  append_digit_slowly(producer, data.get(), 1);
  consumer.ext_oneapi_submit_barrier({producer.ext_oneapi_submit_barrier()});
  consumer.copy(data.get(), copy.get(), N);
  producer.ext_oneapi_submit_barrier({consumer.ext_oneapi_submit_barrier()});
  append_digit(producer, data.get(), 2).wait();
  expect_all(copy, 1);
  expect_all(data, 12);
}

// SYCL drops a bare barrier on an idle queue. These name their events, so they always reach the adapter.
CASE(event_handoff) {
  auto producer = ordered_queue(), consumer = ordered_queue();
  auto data = zeros(producer), copy = zeros(producer);
  consumer.ext_oneapi_submit_barrier({append_digit_slowly(producer, data.get(), 1)});
  const auto copied = consumer.copy(data.get(), copy.get(), N);
  producer.ext_oneapi_submit_barrier({copied});
  append_digit(producer, data.get(), 2).wait();
  expect_all(copy, 1);
  expect_all(data, 12);
}

CASE(fork_and_join) {
  auto queue = unordered_queue();
  auto trunk = zeros(queue), branches = zeros(queue, 6 * N);
  const auto root = append_digit_slowly(queue, trunk.get(), 9);
  std::vector<sycl::event> leaves;
  for (int branch = 0; branch < 6; ++branch) {
    int *own = &branches[branch * N];
    leaves.push_back(append_digit(queue, own, branch, {queue.copy(trunk.get(), own, N, root)}));
  }
  queue
      .parallel_for(N, leaves,
                    [sum = trunk.get(), parts = branches.get()](size_t i) {
                      for (int branch = 0; branch < 6; ++branch)
                        sum[i] += parts[branch * N + i];
                    })
      .wait();
  expect_all(trunk, 9 + 6 * 90 + 15);
}

CASE(unordered_barriers) {
  auto queue = unordered_queue();
  auto data = zeros(queue), copies = zeros(queue, 6 * N);
  append_digit_slowly(queue, data.get(), 1);
  queue.ext_oneapi_submit_barrier();
  // More independent commands than a queue has lists, so that each list must honour the barrier.
  for (int copy = 0; copy < 6; ++copy)
    queue.copy(data.get(), &copies[copy * N], N);
  queue.ext_oneapi_submit_barrier();
  append_digit(queue, data.get(), 2);
  queue.ext_oneapi_submit_barrier().wait();
  expect_each(copies, 6 * N, [](size_t) { return 1; });
  expect_all(data, 12);
}

CASE(work_without_events) {
  for (auto queue : {ordered_queue(), unordered_queue()}) {
    auto data = zeros(queue);
    experimental::parallel_for(queue, sycl::range(N), [data = data.get()](sycl::id<1> i) { data[i] = 1; });
    queue.ext_oneapi_submit_barrier().wait();
    expect_all(data, 1);
  }
}

// Passes one array along the queues, each of which depends on the one before.
inline void expect_relay(std::vector<sycl::queue> queues) {
  auto data = zeros(queues[0]);
  std::vector<sycl::event> last;
  int digit = 0, expected = 0;
  for (auto &queue : queues) {
    last = {append_digit(queue, data.get(), ++digit, last)};
    expected = expected * 10 + digit;
  }
  sycl::event::wait(last);
  expect_all(data, expected);
}

inline void expect_polling_to_end(sycl::queue queue) {
  auto data = zeros(queue);
  const auto event = append_digit(queue, data.get(), 1);
  while (event.get_info<sycl::info::event::command_execution_status>() !=
         sycl::info::event_command_status::complete)
    std::this_thread::yield();
  expect_all(data, 1);
  append_digit(queue, data.get(), 2);
  while (!queue.ext_oneapi_empty())
    std::this_thread::yield();
  expect_all(data, 12);
}

CASE(queue_properties) {
  expect_relay({ordered_queue(intel_queue::immediate_command_list{}),
                ordered_queue(oneapi::property::queue::priority_high{}),
                ordered_queue(oneapi::property::queue::priority_low{}),
                ordered_queue(intel_queue::compute_index{0})});
}

CASE(polling) {
  expect_polling_to_end(ordered_queue());
  expect_polling_to_end(unordered_queue());
}

CASE(batched_queues_need_no_flush) {
  const intel_queue::no_immediate_command_list batched;
  expect_relay({ordered_queue(batched), unordered_queue(batched), ordered_queue()});
  expect_polling_to_end(ordered_queue(batched));
}

CASE(threads) {
  auto common = ordered_queue();
  auto work = [&] {
    auto own = ordered_queue();
    auto data = zeros(own);
    std::vector<sycl::event> last;
    for (int digit = 1; digit <= 8; ++digit)
      last = {append_digit(digit % 2 ? own : common, data.get(), digit, last)};
    sycl::event::wait(last);
    expect_all(data, 12345678);
  };
  std::thread threads[] = {std::thread(work), std::thread(work), std::thread(work)};
  for (auto &thread : threads)
    thread.join();
}

// Made before the SYCL runtime starts, and so destroyed after whatever that registers for exit.
inline struct UsedAtExit {
  std::optional<sycl::queue> queue;
  std::optional<sycl::event> event;
  int *data = nullptr;

  ~UsedAtExit() {
    if (!queue)
      return;
    event->wait();
    expect_all(data, 1);
    sycl::free(data, *queue);
    std::cout << "static objects released" << std::endl;
  }
} used_at_exit;

CASE(static_objects) {
  auto &queue = used_at_exit.queue.emplace(ordered_queue());
  used_at_exit.data = zeros(queue).release();
  used_at_exit.event = append_digit(queue, used_at_exit.data, 1);
  queue.wait();
}

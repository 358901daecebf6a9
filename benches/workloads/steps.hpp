// Steps that are timed as a whole, with kernels that take time. `NAME/N` is a step of N launches.
#pragma once

#include <chrono>
#include <optional>

#include "program.hpp"

namespace steps {

inline auto kernel(const Program &p, int index) { return p.arrays.kernel<0, 5>(index, index); }

inline Round one_queue(Program &p, int launches) {
  return [&p, launches] {
    for (int index = 0; index < launches; ++index)
      nd_launch(p.queue, RANGE, kernel(p, index));
  };
}

inline Round three_queues(Program &p, int launches) {
  p.add_queue({sycl::property::queue::in_order{}});
  p.add_queue({sycl::property::queue::in_order{}});
  return [&p, launches] {
    for (int index = 0; index < launches; ++index)
      nd_launch(p.queues[index % 3], RANGE, kernel(p, index));
  };
}

// Three chains of launches take turns. The first step makes the queue, because Intel's adapter makes a
// queue's lists with it, and zeal when they are first used.
inline Round unordered_queue(Program &p, int launches) {
  p.queues.clear();
  return [&p, launches, queue = std::optional<sycl::queue>()]() mutable {
    if (!queue)
      queue = p.add_queue({});
    std::array<std::vector<sycl::event>, 3> last;
    for (int index = 0; index < launches; ++index)
      last[index % 3] = {queue->parallel_for(RANGE, last[index % 3], kernel(p, index))};
  };
}

// Each launch is assigned to the same event, which the program keeps while it does `then`.
template <class Then> Round keeping_the_last_event(Program &p, int launches, Then then) {
  return [&p, launches, then, event = sycl::event()]() mutable {
    for (int index = 0; index < launches; ++index)
      event = p.queue.parallel_for(RANGE, kernel(p, index));
    then();
  };
}

// The program never waits, but watches memory until its last kernel has started. Kernels write nothing on the
// mock, so it watches the mock's count of them.
inline Round watching_memory(Program &p, int launches) {
  const auto started = mock<uint64_t()>("mock_xe_kernels_started");
  p.queues.clear();
  const auto awaited = std::make_shared<uint64_t>();
  const auto watch = [=] {
    while (started() < *awaited) {
    }
  };
  return [=, submit = keeping_the_last_event(p, launches, watch)] {
    *awaited = started() + launches;
    submit();
  };
}

inline Round working_on_the_host(Program &p, int launches) {
  return keeping_the_last_event(p, launches, [] {
    using Clock = std::chrono::steady_clock;
    for (const auto end = Clock::now() + std::chrono::microseconds(100); Clock::now() < end;) {
    }
  });
}

// One launch of that many work-groups, each of which takes time.
inline void launch_groups(Program &p, size_t groups) {
  nd_launch(p.queue, sycl::nd_range<1>(groups * 32, 32), kernel(p, 0));
}

// From 1 to 20 work-groups, in a random order that is the same for every adapter.
inline Round random_lengths(Program &p, int) {
  return [&p] { launch_groups(p, 1 + p.random() % 20); };
}

// Twelve steps of one work-group, and then twelve of ten.
inline Round changing_lengths(Program &p, int) {
  return [&p] { launch_groups(p, p.time / 12 % 2 ? 10 : 1); };
}

const std::map<std::string, Round (*)(Program &, int)> SHAPES{
    {"one_queue", one_queue},
    {"three_queues", three_queues},
    {"unordered_queue", unordered_queue},
    {"watching_memory", watching_memory},
    {"working_on_the_host", working_on_the_host},
    {"random_lengths", random_lengths},
    {"changing_lengths", changing_lengths},
};

} // namespace steps

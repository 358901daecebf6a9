// SYCL's ways to order work on one queue or several. Each launch has a number that is new in each round.
#pragma once

#include "program.hpp"

namespace queues {

inline void launch(Program &p) { nd_launch(p.queue, RANGE, p.kernel()); }

inline void launch_event(Program &p) { p.queue.parallel_for(RANGE, p.kernel()); }

inline void same_queue_barrier(Program &p) {
  p.queue.ext_oneapi_submit_barrier({p.queue.parallel_for(RANGE, p.kernel())});
}

// Record on one stream and wait on another, as PyTorch does.
inline Round stream_handoff(Program &p) {
  return [&p, second = p.add_queue({sycl::property::queue::in_order{}})]() mutable {
    p.queue.parallel_for(RANGE, p.kernel());
    second.ext_oneapi_submit_barrier({p.queue.ext_oneapi_submit_barrier()});
    second.parallel_for(RANGE, p.kernel());
  };
}

inline Round unordered_chain(Program &p) {
  return [&p, queue = p.add_queue({}), previous = sycl::event()]() mutable {
    previous = queue.parallel_for(RANGE, previous, p.kernel());
  };
}

template <int Branches> Round fork_and_join(Program &p) {
  return [&p, queue = p.add_queue({})]() mutable {
    for (int branch = 0; branch < Branches; ++branch)
      queue.parallel_for(RANGE, p.kernel());
    queue.ext_oneapi_submit_barrier();
  };
}

const Patterns PATTERNS{
    {"launch", {each_round(launch), STREAM}},
    {"launch_event", {each_round(launch_event), STREAM}},
    {"same_queue_barrier", {each_round(same_queue_barrier), STREAM}},
    {"stream_handoff", {stream_handoff, STREAM}},
    {"unordered_chain", {unordered_chain, STREAM}},
    {"unordered_barrier", {fork_and_join<1>, STREAM}},
    {"unordered_fork_join", {fork_and_join<3>, STREAM}},
};

} // namespace queues

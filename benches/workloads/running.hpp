// Makes a pattern into a workload for harness.cpp.
#pragma once

#include "program.hpp"

struct Running {
  Program program;
  Round round;
};

inline void make_round(void *state) {
  auto &[program, round] = *static_cast<Running *>(state);
  round();
  ++program.time;
}

inline void wait_for_queues(void *state) {
  for (sycl::queue &queue : static_cast<Running *>(state)->program.queues)
    queue.wait();
}

// Builds the kernels and opens the queues, with launches that teach an adapter nothing about the rounds to
// come. What it makes lasts as long as the process: the driver would give a later workload its lists for
// free.
inline const Workload *open_workload(const Pattern &pattern) {
  const auto running = new Running;
  Program &p = running->program;
  const Arrays others(p.queue);
  for (const auto launch : MODEL_KERNELS) {
    launch(p.queue, others, 0, 0);
    p.queue.wait();
  }
  running->round = pattern.start(p);
  for (sycl::queue &queue : p.queues)
    queue.parallel_for(RANGE, others.kernel<0, 5>(1)).wait();
  return new Workload{pattern.pace, running, make_round, wait_for_queues};
}

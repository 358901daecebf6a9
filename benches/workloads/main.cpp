// The SYCL workloads, for harness.cpp to measure through the whole stack on Intel's driver.
#include "decode.hpp"
#include "queues.hpp"
#include "steps.hpp"
#include "styles.hpp"

namespace {

struct Running {
  Program program;
  Round round;
};

Pattern find(const std::string &name) {
  for (const Patterns *patterns : {&decode::PATTERNS, &queues::PATTERNS, &styles::PATTERNS})
    if (patterns->count(name))
      return patterns->at(name);
  const size_t slash = name.find('/');
  const auto shape = steps::SHAPES.at(name.substr(0, slash));
  const int launches = std::stoi(name.substr(slash + 1));
  return {[=](Program &p) { return shape(p, launches); }, {1, 1, true}};
}

void make_round(void *state) {
  auto &[program, round] = *static_cast<Running *>(state);
  round();
  ++program.time;
}

void wait_for_queues(void *state) {
  for (sycl::queue &queue : static_cast<Running *>(state)->program.queues)
    queue.wait();
}

// Builds the kernels and opens the queues, with launches that teach an adapter nothing about the rounds to
// come. What it makes lasts as long as the process: the driver would give a later workload its lists for
// free.
const Workload *open_workload(const char *name) {
  const Pattern pattern = find(name);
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

} // namespace

int main() { serve(open_workload); }

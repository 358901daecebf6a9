// SYCL's submission patterns, for harness.cpp to measure through the whole stack on Intel's driver.
#include <array>
#include <map>
#include <random>
#include <string>
#include <sycl/sycl.hpp>
#include <utility>

#include "harness.hpp"

namespace {

using sycl::ext::oneapi::experimental::nd_launch;

constexpr size_t ITEMS = 1024;
const sycl::nd_range<1> RANGE{ITEMS, 64};

// A kernel of its own for each Id, with the output, the inputs and two numbers as its arguments.
template <int Id, class... Inputs>
auto weighted_sum(float *out, float weight, unsigned shift, Inputs... inputs) {
  return [=](sycl::nd_item<1> item) {
    const size_t i = item.get_global_id(0);
    out[i] = weight * (Id + ... + inputs[(i + shift) % ITEMS]);
  };
}

// Sixteen arrays on the device, and one on the host.
struct Arrays {
  static constexpr size_t COUNT = 16;
  float *device, *host;

  explicit Arrays(sycl::queue &queue)
      : device(sycl::malloc_device<float>(COUNT * ITEMS, queue)),
        host(sycl::malloc_host<float>(ITEMS, queue)) {}

  float *operator[](size_t index) const { return device + index % COUNT * ITEMS; }

  // The kernel with `Arguments` arguments, on the arrays from `first` on. `number` is one of its arguments.
  template <int Id, size_t Arguments> auto kernel(int first, unsigned number = 0) const {
    return kernel<Id>(first, number, std::make_index_sequence<Arguments - 3>());
  }

  template <int Id, size_t... Input>
  auto kernel(int first, unsigned number, std::index_sequence<Input...>) const {
    return weighted_sum<Id>((*this)[first], 0.5f, number, (*this)[first + 1 + Input]...);
  }
};

// What a pattern works with. Each has its own, so that an adapter carries nothing over from another.
struct Program {
  void (*round)(Program &);
  Waits waits;
  sycl::queue first{sycl::property::queue::in_order{}}, second{sycl::property::queue::in_order{}},
      unordered{};
  Arrays arrays{first};
  sycl::event previous;
  std::minstd_rand random;
  // The rounds so far.
  unsigned time = 0;

  // A kernel of three arguments, of which one is new in each round.
  auto kernel() const {
    return [in = arrays[0], out = arrays[1], offset = time](sycl::nd_item<1> item) {
      out[item.get_global_id(0)] = in[item.get_global_id(0)] + offset;
    };
  }
};

void launch(Program &p) { nd_launch(p.first, RANGE, p.kernel()); }

void launch_event(Program &p) { p.first.parallel_for(RANGE, p.kernel()); }

void same_queue_barrier(Program &p) {
  p.first.ext_oneapi_submit_barrier({p.first.parallel_for(RANGE, p.kernel())});
}

// Record on one stream and wait on another, as PyTorch does.
void stream_handoff(Program &p) {
  p.first.parallel_for(RANGE, p.kernel());
  p.second.ext_oneapi_submit_barrier({p.first.ext_oneapi_submit_barrier()});
  p.second.parallel_for(RANGE, p.kernel());
}

void unordered_chain(Program &p) { p.previous = p.unordered.parallel_for(RANGE, p.previous, p.kernel()); }

template <int Branches> void fork_and_join(Program &p) {
  for (int branch = 0; branch < Branches; ++branch)
    p.unordered.parallel_for(RANGE, p.kernel());
  p.unordered.ext_oneapi_submit_barrier();
}

// The kernels of a language model's layer, which take 5 to 15 arguments.
constexpr int LAYER_KERNELS = 24;

template <int Id> void launch_model_kernel(Program &p, int first, unsigned number) {
  p.first.parallel_for(RANGE, p.arrays.kernel<Id, 5 + Id % 11>(first, number));
}

template <int... Id> constexpr auto model_kernels(std::integer_sequence<int, Id...>) {
  return std::array{launch_model_kernel<Id>...};
}

constexpr auto MODEL_KERNELS = model_kernels(std::make_integer_sequence<int, LAYER_KERNELS>());

// One token: its embedding and position go in, twelve layers run, and the logits come out. If it is
// `Changing`, every tenth launch has the position as an argument.
template <bool Changing> void decode_step(Program &p) {
  p.first.copy(p.arrays.host, p.arrays[0], ITEMS);
  p.first.copy(p.arrays.host, p.arrays[1], 1);
  for (int index = 0; index < 12 * LAYER_KERNELS; ++index) {
    const int layer = index / LAYER_KERNELS, id = index % LAYER_KERNELS;
    MODEL_KERNELS[id](p, layer + id, Changing && index % 10 == 5 ? p.time : 0);
  }
  p.first.copy(p.arrays[2], p.arrays.host, ITEMS);
}

// One iteration of a solver whose two arrays swap roles, so that the launches repeat after six.
void solver_loop(Program &p) {
  const int to = p.time % 2 * 8, from = 8 - to;
  nd_launch(p.first, RANGE, p.arrays.kernel<3, 8>(from)); // stencil
  nd_launch(p.first, RANGE, p.arrays.kernel<1, 6>(to));   // relax
  nd_launch(p.first, RANGE, p.arrays.kernel<0, 5>(to));   // boundary
}

// Any of the model's kernels on any arrays, with a number that no launch has had.
void never_repeats(Program &p) {
  const auto launch = MODEL_KERNELS[p.random() % LAYER_KERNELS];
  launch(p, p.random() % Arrays::COUNT, p.time);
}

void lone_launch(Program &p) { nd_launch(p.first, RANGE, p.arrays.kernel<0, 5>(0)); }

// One step of molecular dynamics: short-range forces on one queue, long-range ones on another, which
// meet for the update of the positions.
void dynamics_step(Program &p) {
  sycl::queue &near = p.first, &far = p.second;
  const Arrays &arrays = p.arrays;
  far.ext_oneapi_submit_barrier({near.ext_oneapi_submit_barrier()});
  near.fill(arrays[1], 0.0f, ITEMS);
  nd_launch(near, RANGE, arrays.kernel<0, 5>(0));  // reorder
  nd_launch(near, RANGE, arrays.kernel<9, 14>(1)); // pairs
  nd_launch(near, RANGE, arrays.kernel<4, 9>(1));  // bonds
  far.fill(arrays[8], 0.0f, ITEMS);
  nd_launch(far, RANGE, arrays.kernel<3, 8>(8));   // spread the charges
  nd_launch(far, RANGE, arrays.kernel<11, 5>(9));  // transform
  nd_launch(far, RANGE, arrays.kernel<2, 7>(10));  // solve
  nd_launch(far, RANGE, arrays.kernel<11, 5>(11)); // transform back
  nd_launch(far, RANGE, arrays.kernel<5, 10>(12)); // gather
  near.ext_oneapi_submit_barrier({far.ext_oneapi_submit_barrier()});
  nd_launch(near, RANGE, arrays.kernel<1, 6>(2));  // sum the forces
  nd_launch(near, RANGE, arrays.kernel<6, 11>(0)); // integrate
  nd_launch(near, RANGE, arrays.kernel<7, 12>(0)); // constrain
}

struct Pattern {
  void (*round)(Program &);
  Pace pace;
  // The rounds that come before anything is measured.
  int age = 0;
};

constexpr Pace STREAM{50, 8, Waits::AfterBatch}, TOKENS{1, 4, Waits::AfterStep};

const std::map<std::string, Pattern> PATTERNS{
    {"decode_step", {decode_step<false>, TOKENS}},
    {"decode_changing", {decode_step<true>, TOKENS}},
    {"solver_loop", {solver_loop, {50, 16, Waits::AfterBatch}}},
    {"dynamics_step", {dynamics_step, {1, 50, Waits::AfterBatch}}},
    {"never_repeats", {never_repeats, STREAM}},
    {"never_repeats_later", {never_repeats, STREAM, 70'000}},
    {"lone_launch", {lone_launch, {1, 200, Waits::AfterStep}}},
    {"launch", {launch, STREAM}},
    {"launch_event", {launch_event, STREAM}},
    {"same_queue_barrier", {same_queue_barrier, STREAM}},
    {"stream_handoff", {stream_handoff, STREAM}},
    {"unordered_chain", {unordered_chain, STREAM}},
    {"unordered_barrier", {fork_and_join<1>, STREAM}},
    {"unordered_fork_join", {fork_and_join<3>, STREAM}},
};

void make_round(void *state) {
  Program &p = *static_cast<Program *>(state);
  p.round(p);
  ++p.time;
}

void wait_for_queues(void *state) {
  Program &p = *static_cast<Program *>(state);
  p.first.wait();
  if (p.waits == Waits::AfterBatch) {
    p.second.wait();
    p.unordered.wait();
  }
}

// Builds the kernels and opens the queues with a round on other arrays, which teaches an adapter nothing
// about the rounds to come. What it makes lasts as long as the process.
const Workload *prepare(const char *name) {
  const auto [round, pace, age] = PATTERNS.at(name);
  const auto p = new Program{round, pace.waits};
  for (const auto launch : MODEL_KERNELS)
    launch(*p, 0, 0);
  make_round(p);
  wait_for_queues(p);
  p->arrays = Arrays(p->first);
  for (int index = 1; index <= age; ++index) {
    make_round(p);
    if (index % 1000 == 0)
      wait_for_queues(p);
  }
  return new Workload{pace, p, make_round, wait_for_queues};
}

} // namespace

int main() { serve(prepare); }

// What SYCL's submission patterns cost the host, through the whole stack on Intel's driver.
//
// The device is held while a batch is submitted, so that every dependency is still pending, as it is
// behind a busy GPU. Run plainly, this prints `figure NAME nanoseconds N` for a round of each pattern.
// Under callgrind it dumps the calling thread's instructions for one batch, labelled `NAME ROUNDS`.
// Arguments name the patterns to run.
#include <dlfcn.h>
#include <valgrind/callgrind.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <set>
#include <string>
#include <sycl/sycl.hpp>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using sycl::ext::oneapi::experimental::nd_launch;

constexpr size_t ITEMS = 1024;
const sycl::nd_range<1> RANGE{ITEMS, 64};
// The first batches build kernels and fill the pools.
constexpr int WARM_BATCHES = 3;
constexpr int TIMED_BATCHES = 31;
// Time enough for other threads, the mock's and an adapter's, to run dry under valgrind.
constexpr std::chrono::milliseconds QUIET{300};

void hold(bool held) {
  static const auto mock_xe_hold = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "mock_xe_hold"));
  mock_xe_hold(held);
}

// What a pattern's cost covers besides its submissions.
enum class Ending {
  Nothing,
  // One wait on the first queue. Instructions are those of a wait that finds the work done, because a
  // wait that spins costs as much as the device is slow.
  Wait,
};

struct Bench {
  std::set<std::string> chosen;
  sycl::queue first{sycl::property::queue::in_order{}}, second{sycl::property::queue::in_order{}},
      unordered{};

  template <class Round> void measure(const char *name, int rounds, Ending ending, Round round) {
    if (!chosen.count(name))
      return;
    auto batch = [&] {
      for (int i = 0; i < rounds; ++i)
        round(i);
    };
    // Building a kernel may wait for the device.
    batch();
    drain();
    for (int i = 0; i < WARM_BATCHES; ++i)
      time(batch, ending);
    if (RUNNING_ON_VALGRIND)
      return count(std::string(name) + " " + std::to_string(rounds), batch, ending);
    std::vector<double> times(TIMED_BATCHES);
    std::generate(times.begin(), times.end(), [&] { return time(batch, ending); });
    std::sort(times.begin(), times.end());
    std::printf("figure %s nanoseconds %.0f\n", name, times[TIMED_BATCHES / 2] / rounds);
  }

  template <class Batch> double time(Batch batch, Ending ending) {
    hold(ending == Ending::Nothing);
    const auto start = Clock::now();
    batch();
    if (ending == Ending::Wait)
      first.wait();
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    hold(false);
    drain();
    return elapsed.count();
  }

  template <class Batch> void count(const std::string &label, Batch batch, Ending ending) {
    hold(true);
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
    batch();
    // Collection is switched for this thread alone: an adapter's worker is still counted.
    CALLGRIND_TOGGLE_COLLECT;
    std::this_thread::sleep_for(QUIET);
    if (ending == Ending::Wait) {
      hold(false);
      std::this_thread::sleep_for(4 * QUIET);
    }
    CALLGRIND_TOGGLE_COLLECT;
    if (ending == Ending::Wait)
      first.wait();
    CALLGRIND_DUMP_STATS_AT(label.c_str());
    CALLGRIND_STOP_INSTRUMENTATION;
    hold(false);
    drain();
  }

  void drain() {
    first.wait();
    second.wait();
    unordered.wait();
  }
};

// A kernel of its own for each Id, with the output, the inputs and two numbers as its arguments.
template <int Id, class... Inputs> auto weighted_sum(float *out, float weight, int shift, Inputs... inputs) {
  return [=](sycl::nd_item<1> item) {
    const size_t i = item.get_global_id(0);
    out[i] = weight * (Id + ... + inputs[(i + shift) % ITEMS]);
  };
}

// Sixteen arrays on the device, and one on the host.
struct Arrays {
  static constexpr size_t COUNT = 16;
  sycl::queue queue;
  float *device = sycl::malloc_device<float>(COUNT * ITEMS, queue);
  float *host = sycl::malloc_host<float>(ITEMS, queue);

  ~Arrays() {
    sycl::free(device, queue);
    sycl::free(host, queue);
  }

  float *operator[](size_t index) const { return device + index % COUNT * ITEMS; }

  // The kernel with `Arguments` arguments, on the arrays from `first` on.
  template <int Id, size_t Arguments> auto kernel(int first) const {
    return kernel<Id>(first, std::make_index_sequence<Arguments - 3>());
  }

  template <int Id, size_t... Input> auto kernel(int first, std::index_sequence<Input...>) const {
    return weighted_sum<Id>((*this)[first], 0.5f, first, (*this)[first + 1 + Input]...);
  }
};

void patterns(Bench &bench, const Arrays &arrays) {
  constexpr int ROUNDS = 50;
  auto &first = bench.first, &second = bench.second, &unordered = bench.unordered;
  auto kernel = [in = arrays[0], out = arrays[1]](unsigned offset) {
    return [=](sycl::nd_item<1> item) { out[item.get_global_id(0)] = in[item.get_global_id(0)] + offset; };
  };
  auto measure = [&](const char *name, auto round) { bench.measure(name, ROUNDS, Ending::Nothing, round); };

  measure("launch", [&](int i) { nd_launch(first, RANGE, kernel(i)); });
  measure("launch_event", [&](int i) { first.parallel_for(RANGE, kernel(i)); });
  measure("same_queue_barrier",
          [&](int i) { first.ext_oneapi_submit_barrier({first.parallel_for(RANGE, kernel(i))}); });
  // Record on one stream and wait on another, as PyTorch does.
  measure("stream_handoff", [&](int i) {
    first.parallel_for(RANGE, kernel(i));
    second.ext_oneapi_submit_barrier({first.ext_oneapi_submit_barrier()});
    second.parallel_for(RANGE, kernel(i));
  });
  sycl::event previous;
  measure("unordered_chain", [&](int i) { previous = unordered.parallel_for(RANGE, previous, kernel(i)); });
  measure("unordered_barrier", [&](int i) {
    unordered.parallel_for(RANGE, kernel(i));
    unordered.ext_oneapi_submit_barrier();
  });
  measure("unordered_fork_join", [&](int i) {
    for (int branch = 0; branch < 3; ++branch)
      unordered.parallel_for(RANGE, kernel(i));
    unordered.ext_oneapi_submit_barrier();
  });
  bench.measure("launch_to_completion", 1000, Ending::Wait,
                [&](int i) { nd_launch(first, RANGE, kernel(i)); });
}

// One layer of a language model: a launch of each of its kernels, which take 5 to 15 arguments.
template <int... Id>
void layer(sycl::queue &queue, const Arrays &arrays, int index, std::integer_sequence<int, Id...>) {
  (queue.parallel_for(RANGE, arrays.kernel<Id, 5 + Id % 11>(index + Id)), ...);
}

// One token: its embedding and position go in, twelve layers of 24 kernels run, and the logits come out.
void decode_step(sycl::queue &queue, const Arrays &arrays) {
  queue.copy(arrays.host, arrays[0], ITEMS);
  queue.copy(arrays.host, arrays[1], 1);
  for (int index = 0; index < 12; ++index)
    layer(queue, arrays, index, std::make_integer_sequence<int, 24>());
  queue.copy(arrays[2], arrays.host, ITEMS);
}

// One step of molecular dynamics: short-range forces on one queue, long-range ones on another, which
// meet for the update of the positions.
void dynamics_step(sycl::queue &near, sycl::queue &far, const Arrays &arrays) {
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

} // namespace

int main(int count, char **arguments) {
  Bench bench{{arguments + 1, arguments + count}};
  const Arrays arrays{bench.first};
  patterns(bench, arrays);
  bench.measure("decode_step", 1, Ending::Wait, [&](int) { decode_step(bench.first, arrays); });
  bench.measure("dynamics_step", 10, Ending::Nothing,
                [&](int) { dynamics_step(bench.first, bench.second, arrays); });
}

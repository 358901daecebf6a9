// What the workloads are made of: queues, arrays and kernels.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <sycl/sycl.hpp>
#include <utility>

#include "../harness.hpp"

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

// Sixteen arrays in one allocation.
struct Arrays {
  static constexpr size_t COUNT = 16;
  float *start;

  explicit Arrays(float *start) : start(start) {}
  explicit Arrays(const sycl::queue &queue) : start(sycl::malloc_device<float>(COUNT * ITEMS, queue)) {}

  float *operator[](size_t index) const { return start + index % COUNT * ITEMS; }

  // The kernel with `Arguments` arguments, on the arrays from `first` on. `number` is one of its arguments.
  template <int Id, size_t Arguments> auto kernel(int first, unsigned number = 0) const {
    return kernel<Id>(first, number, std::make_index_sequence<Arguments - 3>());
  }

  template <int Id, size_t... Input>
  auto kernel(int first, unsigned number, std::index_sequence<Input...>) const {
    return weighted_sum<Id>((*this)[first], 0.5f, number, (*this)[first + 1 + Input]...);
  }
};

// What a workload works with. Each has its own context, so that an adapter carries nothing over from another.
struct Program {
  sycl::device device;
  sycl::context context{device};
  // Those that a step waits for.
  std::vector<sycl::queue> queues;
  sycl::queue queue = add_queue({sycl::property::queue::in_order{}});
  Arrays arrays{queue};
  float *host = sycl::malloc_host<float>(ITEMS, queue);
  std::minstd_rand random;
  // The rounds so far.
  unsigned time = 0;

  sycl::queue add_queue(const sycl::property_list &properties) {
    return queues.emplace_back(context, device, properties);
  }

  // A kernel of three arguments, of which one is new in each round.
  auto kernel() const {
    return [in = arrays[0], out = arrays[1], offset = time](sycl::nd_item<1> item) {
      out[item.get_global_id(0)] = in[item.get_global_id(0)] + offset;
    };
  }
};

// The kernels of a language model's layer, which take 5 to 15 arguments.
constexpr int LAYER_KERNELS = 24;

template <int Id>
void launch_model_kernel(sycl::queue &queue, const Arrays &arrays, int first, unsigned number) {
  queue.parallel_for(RANGE, arrays.kernel<Id, 5 + Id % 11>(first, number));
}

template <int... Id> constexpr auto model_kernels(std::integer_sequence<int, Id...>) {
  return std::array{launch_model_kernel<Id>...};
}

constexpr auto MODEL_KERNELS = model_kernels(std::make_integer_sequence<int, LAYER_KERNELS>());

using Round = std::function<void()>;

struct Pattern {
  // Sets up what the workload needs, and gives its round.
  std::function<Round(Program &)> start;
  Pace pace;
};

using Patterns = std::map<std::string, Pattern>;

// For a round that needs nothing set up.
inline std::function<Round(Program &)> each_round(void (*round)(Program &)) {
  return [=](Program &p) { return [=, &p] { round(p); }; };
}

constexpr Pace STREAM{50, 8, false}, TOKENS{1, 4, true}, LOOP{50, 8, false}, SHORT_STEPS{1, 200, true};

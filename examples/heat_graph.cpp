// Heat spreads along a rod. Two time steps are recorded once as a SYCL graph, and then replayed.
//
// The host never waits between replays, and halfway it turns the heater off by updating the graph.
// This is ordinary SYCL: nothing in it knows about zeal.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <sycl/sycl.hpp>
#include <vector>

namespace experimental = sycl::ext::oneapi::experimental;

constexpr size_t size = 1024;
constexpr int replays_per_phase = 100;
// What the heater adds in a step, first and then.
constexpr float heating[] = {1.0f, 0.0f};
// Relative to the hottest point, and within reach of single precision.
constexpr float allowed_error = 1e-4f;

// The next temperature of one point. The ends are insulated, and the heater is in the middle.
float step(const float *rod, size_t i, float heat) {
  const float left = rod[i > 0 ? i - 1 : i], right = rod[i + 1 < size ? i + 1 : i];
  return rod[i] + 0.25f * (left - 2 * rod[i] + right) + (i == size / 2 ? heat : 0);
}

// A step from `rod` to `spare`, and one back. Nothing runs while the queue is being recorded.
experimental::command_graph<> record(sycl::queue &queue, float *rod, float *spare, float heat) {
  experimental::command_graph<> graph(queue);
  graph.begin_recording(queue);
  for (int half = 0; half < 2; ++half) {
    queue.parallel_for(size, [=](sycl::id<1> i) { spare[i] = step(rod, i, heat); });
    std::swap(rod, spare);
  }
  graph.end_recording();
  return graph;
}

std::vector<float> on_device(sycl::queue &queue) {
  float *const rod = sycl::malloc_device<float>(2 * size, queue);
  if (!rod)
    throw std::runtime_error("the device is out of memory");
  queue.fill(rod, 0.0f, size);

  auto steps =
      record(queue, rod, rod + size, heating[0]).finalize(experimental::property::graph::updatable{});
  for (int replay = 0; replay < replays_per_phase; ++replay)
    queue.ext_oneapi_graph(steps);
  steps.update(record(queue, rod, rod + size, heating[1]));
  for (int replay = 0; replay < replays_per_phase; ++replay)
    queue.ext_oneapi_graph(steps);

  std::vector<float> result(size);
  queue.copy(rod, result.data(), size).wait();
  sycl::free(rod, queue);
  return result;
}

std::vector<float> on_host() {
  std::vector<float> rod(size), next(size);
  for (const float heat : heating)
    for (int time = 0; time < 2 * replays_per_phase; ++time) {
      for (size_t i = 0; i < size; ++i)
        next[i] = step(rod.data(), i, heat);
      rod.swap(next);
    }
  return rod;
}

int main() try {
  sycl::queue queue{sycl::property::queue::in_order{}};
  std::printf("platform: %s\n",
              queue.get_device().get_platform().get_info<sycl::info::platform::name>().c_str());

  const std::vector<float> rod = on_device(queue), expected = on_host();
  const float hottest = expected[size / 2];
  const bool right = std::equal(rod.begin(), rod.end(), expected.begin(),
                                [=](float a, float b) { return std::abs(a - b) <= allowed_error * hottest; });
  std::printf("%d replays, %.3f degrees at the heater, against the host: %s\n", 2 * replays_per_phase,
              rod[size / 2], right ? "right" : "WRONG");
  return right ? 0 : 1;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

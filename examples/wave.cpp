// Moves a plucked string through time, with two small kernels for each step.
//
// Like much simulation and inference, it makes the same launches again and again. This is ordinary SYCL with
// no graph: zeal replays the launches where the device would otherwise wait for the host. The CPU device is
// usually the limit itself, so there most of them go directly.
#include <cmath>
#include <cstdio>
#include <sycl/sycl.hpp>
#include <vector>

constexpr size_t points = 512;
constexpr int frames = 50, steps_per_frame = 100;
// The square of the Courant number. The scheme is stable up to 1.
constexpr float stiffness = 0.25f;
// Within reach of single precision, for a string that is plucked by 1.
constexpr double allowed_error = 1e-5;

// Both ends of the string are fixed.
template <class T> T force(const T *position, size_t i) {
  return stiffness *
         ((i > 0 ? position[i - 1] : 0) + (i + 1 < points ? position[i + 1] : 0) - 2 * position[i]);
}

std::vector<float> on_device(const sycl::device &device, std::vector<float> shape) {
  sycl::queue queue(device, sycl::property::queue::in_order{});
  // Launches that can reach shared USM are not replayed, so this is device memory.
  float *const position = sycl::malloc_device<float>(2 * points, queue);
  if (!position)
    throw std::runtime_error("the device is out of memory");
  float *const velocity = position + points;
  queue.copy(shape.data(), position, points);
  queue.fill(velocity, 0.0f, points);

  for (int frame = 0; frame < frames; ++frame) {
    for (int step = 0; step < steps_per_frame; ++step) {
      queue.parallel_for<class accelerate>(points, [=](sycl::id<1> i) { velocity[i] += force(position, i); });
      queue.parallel_for<class advance>(points, [=](sycl::id<1> i) { position[i] += velocity[i]; });
    }
    // A real program would draw the frame.
    queue.copy(position, shape.data(), points).wait();
  }
  sycl::free(position, queue);
  return shape;
}

std::vector<double> on_host(const std::vector<float> &shape) {
  std::vector<double> position(shape.begin(), shape.end()), velocity(points);
  for (int step = 0; step < frames * steps_per_frame; ++step) {
    for (size_t i = 0; i < points; ++i)
      velocity[i] += force(position.data(), i);
    for (size_t i = 0; i < points; ++i)
      position[i] += velocity[i];
  }
  return position;
}

int main() try {
  const sycl::device device;
  std::printf("platform: %s\n", device.get_platform().get_info<sycl::info::platform::name>().c_str());
  std::printf("device:   %s\n", device.get_info<sycl::info::device::name>().c_str());

  std::vector<float> plucked(points);
  for (size_t i = 0; i < points; ++i)
    plucked[i] = std::exp(-std::pow((i - points / 3.0) / 20, 2));

  const std::vector<float> found = on_device(device, plucked);
  const std::vector<double> exact = on_host(plucked);
  double error = 0;
  for (size_t i = 0; i < points; ++i)
    error += std::abs(found[i] - exact[i]) / points;
  const bool right = error < allowed_error;
  std::printf("%d steps, error %.1e against the host: %s\n", frames * steps_per_frame, error,
              right ? "right" : "WRONG");
  return right ? 0 : 1;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

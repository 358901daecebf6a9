// Solves Poisson's equation on a square grid by conjugate gradients, on two in-order queues.
//
// One queue carries the iteration. The other updates the solution, which nothing in the iteration reads,
// so the two overlap. They hand work over through barriers, as PyTorch's streams do, and the scalars stay
// on the device. This is ordinary SYCL: nothing in it knows about zeal.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <sycl/sycl.hpp>
#include <vector>

constexpr size_t side = 64, size = side * side;
constexpr int most_iterations = 500;
// Looking at the residual makes the host wait, so it is done only now and then.
constexpr int iterations_per_check = 10;
// Both are relative, and within reach of single precision, which is all that some GPUs have.
constexpr float wanted_residual = 1e-6f;
constexpr double allowed_error = 1e-3;

// One row of the matrix, the five-point Laplacian, times a vector.
template <class T> T laplacian(const T *v, size_t i) {
  const size_t row = i / side, column = i % side;
  return 4 * v[i] - (row > 0 ? v[i - side] : 0) - (row + 1 < side ? v[i + side] : 0) -
         (column > 0 ? v[i - 1] : 0) - (column + 1 < side ? v[i + 1] : 0);
}

// Later work on `queue` waits for what `other` has been given so far.
void wait_for(sycl::queue &queue, sycl::queue &other) {
  queue.ext_oneapi_submit_barrier({other.ext_oneapi_submit_barrier()});
}

auto sum_into(float *total) {
  return sycl::reduction(total, sycl::plus<float>(), sycl::property::reduction::initialize_to_identity{});
}

struct Solution {
  std::vector<float> x;
  int iterations;
};

Solution solve(const sycl::device &device, const std::vector<float> &b) {
  sycl::queue main(device, sycl::property::queue::in_order{}),
      aside(device, sycl::property::queue::in_order{});
  float *const memory = sycl::malloc_device<float>(4 * size + 3, main);
  if (!memory)
    throw std::runtime_error("the device is out of memory");
  float *x = memory, *r = x + size, *p = r + size, *ap = p + size;
  float *pap = ap + size, *rr = pap + 1, *next_rr = rr + 1;
  const sycl::range<1> grid(size);
  auto read = [&](const float *scalar) {
    float value;
    main.copy(scalar, &value, 1).wait();
    return value;
  };

  aside.fill(x, 0.0f, size);
  main.copy(b.data(), r, size);
  main.parallel_for(grid, sum_into(rr), [=](sycl::id<1> i, auto &sum) {
    p[i] = r[i];
    sum += r[i] * r[i];
  });
  const float goal = read(rr) * wanted_residual * wanted_residual;

  int iterations = 0;
  while (iterations < most_iterations && (iterations % iterations_per_check != 0 || read(rr) > goal)) {
    main.parallel_for(grid, sum_into(pap), [=](sycl::id<1> i, auto &sum) {
      ap[i] = laplacian(p, i);
      sum += p[i] * ap[i];
    });
    wait_for(aside, main);
    aside.parallel_for(grid, [=](sycl::id<1> i) { x[i] += *rr / *pap * p[i]; });
    main.parallel_for(grid, sum_into(next_rr), [=](sycl::id<1> i, auto &sum) {
      r[i] -= *rr / *pap * ap[i];
      sum += r[i] * r[i];
    });
    wait_for(main, aside);
    main.parallel_for(grid, [=](sycl::id<1> i) { p[i] = r[i] + *next_rr / *rr * p[i]; });
    std::swap(rr, next_rr);
    ++iterations;
  }

  Solution solution{std::vector<float>(size), iterations};
  main.copy(x, solution.x.data(), size).wait();
  sycl::free(memory, main);
  return solution;
}

int main() try {
  const sycl::device device;
  std::printf("platform: %s\n", device.get_platform().get_info<sycl::info::platform::name>().c_str());
  std::printf("device:   %s\n", device.get_info<sycl::info::device::name>().c_str());

  // The host picks the answer, and works out the right-hand side that has it.
  std::vector<double> exact(size);
  std::vector<float> b(size);
  for (size_t i = 0; i < size; ++i)
    exact[i] = std::sin(0.1 * (i / side)) * std::cos(0.2 * (i % side));
  for (size_t i = 0; i < size; ++i)
    b[i] = laplacian(exact.data(), i);

  const Solution solution = solve(device, b);
  double squared_error = 0, squared_length = 0;
  for (size_t i = 0; i < size; ++i) {
    squared_error += std::pow(solution.x[i] - exact[i], 2);
    squared_length += std::pow(exact[i], 2);
  }
  const double error = std::sqrt(squared_error / squared_length);
  const bool right = solution.iterations < most_iterations && error < allowed_error;
  std::printf("%zu unknowns, %d iterations, error %.1e against the host: %s\n", size, solution.iterations,
              error, right ? "right" : "WRONG");
  return right ? 0 : 1;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

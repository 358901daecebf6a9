// Runs a matrix product and a ReLU many times, and prints whether the result is the host's.
// It uses oneDNN's first GPU, or with the argument `cpu` its first SYCL device of that type.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>

using namespace dnnl;

constexpr int size = 32, steps = 50;

static float left(int index) { return float(index % 7) - 3; }
static float right(int index) { return float(index % 5) - 2; }

static memory filled(const memory::desc &layout, const engine &device, float value(int)) {
  memory matrix(layout, device);
  float *const data = matrix.map_data<float>();
  for (int index = 0; index < size * size; ++index)
    data[index] = value(index);
  matrix.unmap_data(data);
  return matrix;
}

static float expected(int row, int column) {
  float sum = 0;
  for (int inner = 0; inner < size; ++inner)
    sum += left(row * size + inner) * right(inner * size + column);
  return std::max(sum, 0.0f);
}

int main(int argc, char **argv) try {
  const engine device(argc > 1 && std::string(argv[1]) == "cpu" ? engine::kind::cpu : engine::kind::gpu, 0);
  stream queue(device);
  const memory::desc layout({size, size}, memory::data_type::f32, memory::format_tag::ab);
  const memory a = filled(layout, device, left), b = filled(layout, device, right), product(layout, device);
  const matmul multiply(matmul::primitive_desc(device, layout, layout, layout));
  const eltwise_forward relu(eltwise_forward::primitive_desc(device, prop_kind::forward_inference,
                                                             algorithm::eltwise_relu, layout, layout, 0.0f));
  for (int step = 0; step < steps; ++step) {
    multiply.execute(queue, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, product}});
    relu.execute(queue, {{DNNL_ARG_SRC, product}, {DNNL_ARG_DST, product}});
  }
  queue.wait();

  float *const result = product.map_data<float>();
  int wrong = 0;
  for (int index = 0; index < size * size; ++index)
    wrong += !(std::abs(result[index] - expected(index / size, index % size)) < 1e-3f);
  product.unmap_data(result);
  std::printf("%d steps, %d values wrong\n", steps, wrong);
} catch (const error &failure) {
  std::fprintf(stderr, "oneDNN failed: %s\n", failure.what());
  return 1;
}

// Models of how PyTorch uses SYCL, without Python and PyTorch's dispatcher.
#pragma once

#include <oneapi/dnnl/dnnl_sycl.hpp>

#include "decode.hpp"
#include "native.hpp"
#include "program.hpp"

namespace torch {

// Matrix products by oneDNN on the program's own queue. Each shape has a kernel that oneDNN generates.
class Products {
public:
  explicit Products(Program &p)
      : engine(dnnl::sycl_interop::make_engine(p.device, p.context)),
        stream(dnnl::sycl_interop::make_stream(engine, p.queue)), shapes{shape(32), shape(8), shape(1)} {}

  // As in PyTorch, each call wraps its tensors anew, and drops the event.
  void launch(const Arrays &arrays, int index) const {
    const auto &[layouts, product] = shapes[index % shapes.size()];
    const auto tensor = [&](const dnnl::memory::desc &layout, int array) {
      return dnnl::sycl_interop::make_memory(layout, engine, dnnl::sycl_interop::memory_kind::usm,
                                             arrays[index + array]);
    };
    dnnl::sycl_interop::execute(product, stream,
                                {{DNNL_ARG_SRC, tensor(layouts.src_desc(), 0)},
                                 {DNNL_ARG_WEIGHTS, tensor(layouts.weights_desc(), 1)},
                                 {DNNL_ARG_DST, tensor(layouts.dst_desc(), 2)}});
  }

private:
  using Shape = std::pair<dnnl::matmul::primitive_desc, dnnl::matmul>;
  static constexpr int WIDTH = 32;
  static_assert(WIDTH * WIDTH <= ITEMS);

  dnnl::engine engine;
  dnnl::stream stream;
  std::array<Shape, 3> shapes;

  Shape shape(int batch) const {
    const auto matrix = [](int rows) {
      return dnnl::memory::desc({rows, WIDTH}, dnnl::memory::data_type::f16, dnnl::memory::format_tag::ab);
    };
    const dnnl::matmul::primitive_desc layouts(engine, matrix(batch), matrix(WIDTH), matrix(batch));
    return {layouts, dnnl::matmul(layouts)};
  }
};

// Eager operations pass functors with unused dimensions, and every third is a matrix product.
inline Round eager(Program &p) {
  return [&p, products = Products(p)] {
    for (int index = 0; index < decode::LAUNCHES; index += 3) {
      decode::launch_with_shape(p, index);
      decode::launch(p, index / 3, 0, p.arrays);
      products.launch(p.arrays, index / 3);
    }
  };
}

// `torch.compile` launches only Triton's kernels.
inline Round compiled(Program &p) {
  return [&p, native = NativeKernels(p)] {
    for (int index = 0; index < decode::LAUNCHES; ++index)
      native.launch(p, index, index / NativeKernels::COUNT);
  };
}

const Patterns PATTERNS{
    {"torch_eager", {eager, TOKENS}},
    {"torch_compile", {compiled, TOKENS}},
};

} // namespace torch

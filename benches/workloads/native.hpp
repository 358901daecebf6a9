// Kernels that the program makes with Level Zero itself and hands to SYCL, as oneDNN, Triton and XLA do.
#pragma once

#include <sycl/ext/oneapi/backend/level_zero.hpp>

#include "program.hpp"

// Its second number has 8 bytes, as all of Triton's have.
template <int Id> struct Native {
  float *out;
  const float *left, *right;
  float weight;
  uint64_t shift;

  void operator()(sycl::nd_item<1> item) const {
    const size_t i = item.get_global_id(0);
    out[i] = weight * left[(i + shift) % ITEMS] + Id * right[i];
  }
};

class NativeKernels {
public:
  static constexpr int COUNT = 6;

  explicit NativeKernels(Program &p) { make(p, std::make_integer_sequence<int, COUNT>()); }

  void launch(Program &p, int id, int first) const {
    p.queue.submit([&](sycl::handler &h) {
      h.set_args(p.arrays[first], p.arrays[first + 1], p.arrays[first + 2], 0.5f, uint64_t(id));
      h.parallel_for(RANGE, kernels[id % COUNT]);
    });
  }

private:
  static constexpr auto LEVEL_ZERO = sycl::backend::ext_oneapi_level_zero;
  std::vector<sycl::kernel> kernels;

  template <int... Id> void make(Program &p, std::integer_sequence<int, Id...>) {
    // The compiler makes a kernel only of what is launched somewhere.
    (p.queue.parallel_for(RANGE, Native<Id>{p.arrays[0], p.arrays[1], p.arrays[2], 0, 0}), ...);
    (add(p, sycl::get_kernel_id<Native<Id>>()), ...);
  }

  void add(Program &p, const sycl::kernel_id &id) {
    using sycl::ext::oneapi::level_zero::ownership;
    constexpr auto EXECUTABLE = sycl::bundle_state::executable;
    const auto built = sycl::get_kernel_bundle<EXECUTABLE>(p.context, {p.device}, {id});
    const auto module = sycl::get_native<LEVEL_ZERO>(built).at(0);

    // The compiler's package has no Level Zero headers, so this spells out `ze_kernel_desc_t`.
    const struct {
      uint32_t type;
      void *next;
      uint32_t flags;
      const char *name;
    } description{0x1d, nullptr, 0, id.get_name()};
    const auto create =
        reinterpret_cast<uint32_t (*)(ze_module_handle_t, const void *, ze_kernel_handle_t *)>(
            dlsym(dlopen("libze_loader.so.1", RTLD_NOW | RTLD_NOLOAD), "zeKernelCreate"));
    ze_kernel_handle_t handle;
    if (create(module, &description, &handle) != 0)
      throw std::runtime_error("zeKernelCreate failed");

    const auto bundle =
        sycl::make_kernel_bundle<LEVEL_ZERO, EXECUTABLE>({module, ownership::keep}, p.context);
    kernels.push_back(sycl::make_kernel<LEVEL_ZERO>({bundle, handle, ownership::transfer}, p.context));
  }
};

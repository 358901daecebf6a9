// Models of the styles in which real programs use SYCL.
#pragma once

#include <deque>

#include "native.hpp"
#include "program.hpp"

namespace styles {

// One iteration of a solver whose two arrays swap roles, so that the launches repeat after six.
template <class Launch> void iterate(Program &p, Launch launch) {
  const int to = p.time % 2 * 8, from = 8 - to;
  launch(p.arrays.kernel<3, 8>(from)); // stencil
  launch(p.arrays.kernel<1, 6>(to));   // relax
  launch(p.arrays.kernel<0, 5>(to));   // boundary
}

inline void solver(Program &p) {
  iterate(p, [&](auto kernel) { nd_launch(p.queue, RANGE, kernel); });
}

inline Round on_virtual_memory(Program &p) {
  namespace ext = sycl::ext::oneapi::experimental;
  constexpr size_t SIZE = 2 << 20;
  ext::physical_mem memory(p.device, p.context, SIZE);
  const auto address = ext::reserve_virtual_mem(SIZE, p.context);
  p.arrays = Arrays(static_cast<float *>(memory.map(address, SIZE, ext::address_access_mode::read_write)));
  return [&p, memory] { solver(p); };
}

inline Round after_shared_memory(Program &p) {
  sycl::free(sycl::malloc_shared(8 << 20, p.queue), p.queue);
  return [&p] { solver(p); };
}

// Each event is kept for 16 launches, as SYCL's scheduler does.
inline Round keeping_events(Program &p) {
  return [&p, kept = std::deque<sycl::event>(16)]() mutable {
    iterate(p, [&](auto kernel) {
      kept.push_back(p.queue.parallel_for(RANGE, kernel));
      kept.pop_front();
    });
  };
}

inline Round with_native_kernels(Program &p) {
  return [&p, native = NativeKernels(p)] {
    for (int id = 0; id < 3; ++id)
      native.launch(p, id, p.time % 2 * 8);
  };
}

// A halo comes from host USM before each iteration, and goes back after it.
inline void with_pinned_copies(Program &p) {
  p.queue.copy(p.host, p.arrays[4], 64);
  solver(p);
  p.queue.copy(p.arrays[5], p.host + 64, 64);
}

inline Round profiling(Program &p) {
  p.queues.clear();
  p.queue = p.add_queue({sycl::property::queue::in_order{}, sycl::property::queue::enable_profiling{}});
  return [&p] { iterate(p, [&](auto kernel) { p.queue.parallel_for(RANGE, kernel); }); };
}

// On SYCL's default queue, with the order left to the accessors.
inline Round on_buffers(Program &p) {
  using Buffer = sycl::buffer<float>;
  return [&p, queue = p.add_queue({}), fields = std::array{Buffer(ITEMS), Buffer(ITEMS)},
          speeds = Buffer(ITEMS)]() mutable {
    for (unsigned shift = 0; shift < 3; ++shift)
      queue.submit([&](sycl::handler &h) {
        const sycl::accessor to(fields[(p.time + shift) % 2], h);
        const sycl::accessor from(fields[(p.time + shift + 1) % 2], h, sycl::read_only);
        const sycl::accessor speed(speeds, h, sycl::read_only);
        h.parallel_for(RANGE, [=](sycl::nd_item<1> item) {
          const size_t i = item.get_global_id(0);
          to[i] += speed[i] * from[(i + shift) % ITEMS];
        });
      });
  };
}

inline void with_a_reduction(Program &p) {
  solver(p);
  p.queue.parallel_for(
      RANGE, sycl::reduction(p.arrays[15], sycl::plus<float>()),
      [in = p.arrays[0]](sycl::nd_item<1> item, auto &sum) { sum += in[item.get_global_id(0)]; });
}

// The residual goes to pageable memory, and the host waits for it.
inline void with_a_read_back(Program &p) {
  solver(p);
  float residual;
  p.queue.copy(p.arrays[15], &residual, 1).wait();
}

// The operation is on device memory, while the program has shared memory that it does not touch.
template <void (*Operation)(Program &)> Round beside_shared_memory(Program &p) {
  return [&p, shared = sycl::malloc_shared(1 << 20, p.queue)] { Operation(p); };
}

inline void fill(Program &p) { p.queue.memset(p.arrays[0], 0, ITEMS * sizeof(float)); }

inline void copy(Program &p) { p.queue.copy(p.host, p.arrays[0], ITEMS); }

// One step of molecular dynamics: short-range forces on one queue, long-range ones on another, which
// meet for the update of the positions.
inline Round dynamics(Program &p) {
  return
      [near = p.queue, far = p.add_queue({sycl::property::queue::in_order{}}), &arrays = p.arrays]() mutable {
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
      };
}

inline void lone_launch(Program &p) { nd_launch(p.queue, RANGE, p.arrays.kernel<0, 5>(0)); }

const Patterns PATTERNS{
    {"solver_loop", {each_round(solver), LOOP}},
    {"virtual_memory_loop", {on_virtual_memory, LOOP}},
    {"after_shared_loop", {after_shared_memory, LOOP}},
    {"kept_events_loop", {keeping_events, LOOP}},
    {"native_loop", {with_native_kernels, LOOP}},
    {"pinned_copies_loop", {each_round(with_pinned_copies), LOOP}},
    {"profiling_loop", {profiling, LOOP}},
    {"buffers_loop", {on_buffers, LOOP}},
    {"reduction_loop", {each_round(with_a_reduction), {50, 4, false}}},
    {"read_back_loop", {each_round(with_a_read_back), {50, 2, false}}},
    {"fill_beside_shared", {beside_shared_memory<fill>, STREAM}},
    {"copy_beside_shared", {beside_shared_memory<copy>, STREAM}},
    {"dynamics_step", {dynamics, {1, 50, false}}},
    {"lone_launch", {each_round(lone_launch), SHORT_STEPS}},
};

} // namespace styles

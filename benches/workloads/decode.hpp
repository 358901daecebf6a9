// A model of a language model's token, and the ways in which its launches may change from one step to the
// next.
#pragma once

#include "program.hpp"

namespace decode {

constexpr int LAUNCHES = 12 * LAYER_KERNELS;

// One token: its embedding and position go in, twelve layers run, and the logits come out.
template <class Launch> void token(Program &p, Launch launch) {
  p.queue.copy(p.host, p.arrays[0], ITEMS);
  p.queue.copy(p.host, p.arrays[1], 1);
  for (int index = 0; index < LAUNCHES; ++index)
    launch(index);
  p.queue.copy(p.arrays[2], p.host, ITEMS);
}

inline void launch(Program &p, int index, unsigned number, const Arrays &arrays) {
  const int layer = index / LAYER_KERNELS, id = index % LAYER_KERNELS;
  MODEL_KERNELS[id](p.queue, arrays, layer + id, number);
}

inline void repeating(Program &p) {
  token(p, [&](int index) { launch(p, index, 0, p.arrays); });
}

// One launch in `Every` takes the step's number.
template <int Every> void numbered(Program &p) {
  token(p, [&](int index) { launch(p, index, index % Every == Every / 2 ? p.time : 0, p.arrays); });
}

// One launch in ten takes the position, and they are all the same launch.
inline void same_position(Program &p) {
  token(p, [&](int index) {
    const bool takes_it = index % 10 == 5;
    launch(p, takes_it ? 5 : index, takes_it ? p.time : 0, p.arrays);
  });
}

// A quarter of the launches get all their pointers from an allocation that is drawn at random.
inline Round moving_pointers(Program &p) {
  std::vector<Arrays> others;
  while (others.size() < 64)
    others.emplace_back(p.queue);
  return [&p, others] {
    token(p, [&](int index) {
      launch(p, index, 0, index % 4 == 2 ? others[p.random() % others.size()] : p.arrays);
    });
  };
}

// A functor with dimensions that it does not use, as those of PyTorch and Kokkos have.
struct Shape {
  unsigned dimensions, sizes[63];
};
static_assert(sizeof(Shape) == 256);

inline void launch_with_shape(Program &p, int index) {
  Shape shape{2, {32, unsigned(index)}};
  shape.sizes[40] = p.random();
  p.queue.parallel_for(RANGE,
                       [shape, out = p.arrays[index], in = p.arrays[index + 1]](sycl::nd_item<1> item) {
                         size_t place = item.get_global_id(0);
                         for (unsigned dimension = 0; dimension < shape.dimensions; ++dimension)
                           place += shape.sizes[dimension];
                         out[item.get_global_id(0)] = in[place % ITEMS];
                       });
}

inline void unused_word(Program &p) {
  token(p, [&](int index) { launch_with_shape(p, index); });
}

inline void beside_a_free(Program &p) {
  sycl::free(sycl::malloc_device(8 << 20, p.queue), p.queue);
  numbered<4>(p);
}

// One kernel, with two numbers that are each drawn from four.
inline void random_numbers(Program &p) {
  const float weight = p.random() % 4;
  p.queue.parallel_for(RANGE, weighted_sum<0>(p.arrays[0], weight, p.random() % 4, p.arrays[1], p.arrays[2]));
}

// Any of the model's kernels on any arrays, with a number that no launch has had.
inline void never_repeats(Program &p) {
  const auto launch = MODEL_KERNELS[p.random() % LAYER_KERNELS];
  launch(p.queue, p.arrays, p.random() % Arrays::COUNT, p.time);
}

// The same, once an adapter has had time to give up.
inline Round never_repeats_later(Program &p) {
  for (; p.time < 70'000; ++p.time) {
    never_repeats(p);
    if (p.time % 1000 == 999)
      p.queue.wait();
  }
  return [&p] { never_repeats(p); };
}

const Patterns PATTERNS{
    {"decode_step", {each_round(repeating), TOKENS}},
    {"decode_changing", {each_round(numbered<10>), TOKENS}},
    {"same_position", {each_round(same_position), TOKENS}},
    {"step_number", {each_round(numbered<1>), TOKENS}},
    {"step_number_no_patching", {each_round(numbered<1>), TOKENS}},
    {"moving_pointers", {moving_pointers, TOKENS}},
    {"unused_word", {each_round(unused_word), TOKENS}},
    {"patched_beside_free", {each_round(beside_a_free), TOKENS}},
    {"random_numbers", {each_round(random_numbers), {300, 4, true}}},
    {"never_repeats", {each_round(never_repeats), {300, 4, true}}},
    {"never_repeats_no_ring", {each_round(never_repeats), {300, 4, true}}},
    {"never_repeats_later", {never_repeats_later, {300, 4, true}}},
};

} // namespace decode

// SYCL graphs: built, recorded, replayed with no waits between, and updated.
#pragma once

#include "harness.hpp"

using graph = experimental::command_graph<>;
const sycl::property_list updatable{experimental::property::graph::updatable{}};

template <class... Nodes> sycl::property_list after(Nodes... nodes) {
  return {experimental::property::node::depends_on(nodes...)};
}

// A command group for `to[i] = from[i] * factor + offset`. Most cases share it, as each kernel is compiled.
inline auto affine(int *to, const int *from, int factor, int offset, size_t count = N) {
  return [=](sycl::handler &h) {
    h.parallel_for(count, [=](sycl::id<1> i) { to[i] = from[i] * factor + offset; });
  };
}

inline auto digit(int *data, int value, size_t count = N) { return affine(data, data, 10, value, count); }

template <class Executable> void replay(sycl::queue &queue, Executable &executable, int times) {
  for (int time = 0; time < times; ++time)
    queue.ext_oneapi_graph(executable);
  queue.wait_and_throw();
}

CASE(explicit_graph) {
  for (auto queue : {ordered_queue(), unordered_queue()}) {
    auto x = zeros(queue), left = zeros(queue), right = zeros(queue), copy = zeros(queue);
    graph diamond(queue);
    const auto top = diamond.add(affine(x.get(), x.get(), 1, 1));
    const auto doubled = diamond.add(affine(left.get(), x.get(), 2, 0), after(top));
    const auto filled = diamond.add([&](sycl::handler &h) { h.fill(right.get(), 7, N); });
    const auto raised = diamond.add(digit(right.get(), 3), after(filled));
    const auto bottom = diamond.add(affine(x.get(), left.get(), 1, 0), after(doubled, raised));
    diamond.add([&](sycl::handler &h) { h.copy(x.get(), copy.get(), N); }, after(bottom));
    auto executable = diamond.finalize();
    expect_all(x, 0);
    replay(queue, executable, 9);
    expect_all(copy, 1022);
    expect_all(right, 73);
  }
}

CASE(recorded_graph) {
  auto first = ordered_queue(), second = ordered_queue();
  auto data = zeros(first);
  graph recorded(first);
  recorded.begin_recording({first, second});
  second.ext_oneapi_submit_barrier({first.submit(digit(data.get(), 1))});
  first.ext_oneapi_submit_barrier({second.submit(digit(data.get(), 2))});
  first.prefetch(data.get(), N * sizeof(int));
  first.submit(digit(data.get(), 3));
  recorded.end_recording();
  first.wait();
  expect_all(data, 0);

  auto executable = recorded.finalize();
  second.ext_oneapi_graph(executable, first.submit(digit(data.get(), 9)));
  first.ext_oneapi_graph(executable);
  first.submit(digit(data.get(), 8)).wait();
  expect_all(data, 91'231'238);
}

CASE(sub_graph) {
  auto queue = unordered_queue();
  auto data = zeros(queue);
  graph inner(queue), outer(queue);
  inner.add(digit(data.get(), 3), after(inner.add(digit(data.get(), 2))));
  auto child = inner.finalize();
  const auto first = outer.add(digit(data.get(), 1));
  const auto middle = outer.add([&](sycl::handler &h) { h.ext_oneapi_graph(child); }, after(first));
  outer.add(digit(data.get(), 4), after(middle));
  auto parent = outer.finalize();
  replay(queue, child, 1);
  replay(queue, parent, 1);
  replay(queue, child, 1);
  expect_all(data, 23'123'423);
}

CASE(graph_with_buffers) {
  auto queue = unordered_queue();
  std::vector<int> ones(N, 1), read(N);
  sycl::buffer<int> data(ones.begin(), ones.end()), copy(N);
  graph recorded(queue, {experimental::property::graph::assume_buffer_outlives_graph{}});
  recorded.begin_recording(queue);
  queue.submit([&](sycl::handler &h) {
    sycl::accessor both(data, h);
    h.parallel_for(N, [=](sycl::id<1> i) { both[i] *= 2; });
  });
  queue.submit([&](sycl::handler &h) {
    h.copy(sycl::accessor(data, h, sycl::read_only), sycl::accessor(copy, h, sycl::write_only));
  });
  queue.submit([&](sycl::handler &h) { h.copy(sycl::accessor(copy, h, sycl::read_only), read.data()); });
  recorded.end_recording();
  auto executable = recorded.finalize();
  replay(queue, executable, 5);
  expect_all(read, 32);
  queue.submit([&](sycl::handler &h) { h.fill(sycl::accessor(data, h, sycl::write_only), 5); });
  replay(queue, executable, 1);
  expect_all(read, 10);
}

CASE(graph_with_host_tasks) {
  for (auto queue : {ordered_queue(), unordered_queue()}) {
    auto memory = allocate(queue, sycl::usm::alloc::host);
    int *data = memory.get(), runs = 0;
    std::fill_n(data, N, 0);
    graph mixed(queue);
    const auto on_host = [&](sycl::handler &h) {
      h.host_task([data, &runs] {
        std::for_each(data, data + N, [](int &each) { each = each * 10 + 2; });
        ++runs;
      });
    };
    mixed.add(digit(data, 3), after(mixed.add(on_host, after(mixed.add(digit(data, 1))))));
    auto executable = mixed.finalize();
    replay(queue, executable, 3);
    EXPECT(runs == 3);
    expect_all(data, 123'123'123);
  }
}

CASE(dynamic_parameters) {
  auto queue = ordered_queue();
  auto first = zeros(queue), second = zeros(queue);
  graph one(queue);
  int *data = first.get();
  const int value = 1;
#if __LIBSYCL_MAJOR_VERSION < 9
// The only constructor of that release is deprecated.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
  experimental::dynamic_parameter<int *> target(one, data);
#pragma clang diagnostic pop
#else
  experimental::dynamic_parameter<int *> target(data);
#endif
  auto node = one.add([&](sycl::handler &h) {
    h.set_arg(0, target);
    h.parallel_for(sycl::nd_range<1>(N, 16), [data](sycl::nd_item<1> item) {
      data[item.get_global_id(0)] += value * item.get_local_range(0);
    });
  });
  auto executable = one.finalize(updatable);
  queue.ext_oneapi_graph(executable);
  target.update(second.get());
  executable.update(node);
  queue.ext_oneapi_graph(executable);
  node.update_nd_range(sycl::nd_range<1>(N / 2, 32));
  executable.update(node);
  replay(queue, executable, 2);
  expect_all(first, 16);
  expect_each(second, N, [](size_t i) { return i < N / 2 ? 80 : 16; });
}

CASE(dynamic_command_group) {
  auto queue = ordered_queue();
  auto memory = zeros(queue);
  int *data = memory.get();
  graph one(queue);
  const auto negate = [=](sycl::handler &h) {
    h.parallel_for(N, [=](sycl::id<1> i) { data[i] = -data[i]; });
  };
  experimental::dynamic_command_group choice(one, {digit(data, 1), negate});
  const auto node = one.add(choice);
  auto executable = one.finalize(updatable);
  for (const size_t index : {0, 1, 0}) {
    choice.set_active_index(index);
    executable.update(node);
    queue.ext_oneapi_graph(executable);
  }
  queue.wait();
  expect_all(data, -9);
}

CASE(whole_graph_update) {
  auto queue = unordered_queue();
  auto first = zeros(queue), second = zeros(queue);
  const auto spelling = [&](int *data, int high, int low, size_t count) {
    graph two(queue);
    two.add(digit(data, low, count), after(two.add(digit(data, high, count))));
    return two;
  };
  auto executable = spelling(first.get(), 1, 2, N).finalize(updatable);
  queue.ext_oneapi_graph(executable);
  executable.update(spelling(second.get(), 3, 4, N));
  queue.ext_oneapi_graph(executable);
  executable.update(spelling(first.get(), 5, 6, N));
  replay(queue, executable, 2);
  expect_all(first, 125'656);
  expect_all(second, 34);
}

// Older headers lack this property. A name that is found through a using-directive gives way to the real one.
namespace absent {
using enable_native_recording = experimental::property::graph::no_cycle_check;
}
namespace sycl::ext::oneapi::experimental::property::graph {
using namespace absent;
}

// The runtime leaves the recording to the adapter, which captures the queues.
CASE(natively_recorded_graph) {
  using native = experimental::property::graph::enable_native_recording;
  EXPECT(!std::is_same_v<native, absent::enable_native_recording>);
  auto origin = ordered_queue(), fork = ordered_queue();
  auto data = zeros(origin);
  int *const digits = data.get();
  graph recorded(origin, {native{}});
  recorded.begin_recording(origin);
  const auto forked = append_digit(fork, digits, 2, {append_digit(origin, digits, 1)});
  append_digit(origin, digits, 3, {forked});
  recorded.end_recording();
  origin.wait();
  expect_all(data, 0);
  auto executable = recorded.finalize();
  replay(origin, executable, 3);
  expect_all(data, 123'123'123);
}

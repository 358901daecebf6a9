// What every case shares: its registration, its checks, and a queue on the Level Zero device.
#pragma once

#include <cstdlib>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

namespace oneapi = sycl::ext::oneapi;
namespace experimental = sycl::ext::oneapi::experimental;

constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;
// Several work-groups of any usual size, and still quick.
constexpr size_t N = 1024;

inline std::map<std::string, void (*)()> &cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define CASE(name)                                                                                           \
  static void name();                                                                                        \
  static const bool name##_is_registered = cases().emplace(#name, name).second;                              \
  static void name()

// Ends the process at once: unwinding would wait for work that may never finish.
[[noreturn]] inline void fail(const char *file, int line, const std::string &what) {
  std::cerr << file << ':' << line << ": " << what << std::endl;
  std::_Exit(1);
}

// Over the mock kernel driver, commands are ordered and complete, but touch no data.
inline bool commands_execute() {
  const char *bed = std::getenv("ZEAL_TEST_BED");
  return !bed || std::string(bed) != "intel";
}

#define EXPECT(...) ((__VA_ARGS__) ? void() : fail(__FILE__, __LINE__, "expected " #__VA_ARGS__))
#define EXPECT_DATA(...) (commands_execute() ? EXPECT(__VA_ARGS__) : void())

// Checks that `data[i] == expected(i)` for each of `count` elements.
template <class Data, class Expected>
void expect_each(const Data &data, size_t count, Expected expected, const char *file = __builtin_FILE(),
                 int line = __builtin_LINE()) {
  for (size_t i = 0; i < count && commands_execute(); ++i) {
    const auto got = static_cast<long long>(data[i]), wanted = static_cast<long long>(expected(i));
    if (got != wanted)
      fail(file, line,
           "element " + std::to_string(i) + " is " + std::to_string(got) + ", not " + std::to_string(wanted));
  }
}

template <class Data>
void expect_all(const Data &data, long long value, const char *file = __builtin_FILE(),
                int line = __builtin_LINE()) {
  expect_each(data, N, [=](size_t) { return value; }, file, line);
}

// Never another back end's device, on which a case would pass and prove nothing.
inline sycl::device device() {
  return sycl::device([](const sycl::device &each) { return each.get_backend() == level_zero ? 1 : -1; });
}

template <class... Properties> sycl::queue unordered_queue(Properties... properties) {
  return sycl::queue(device(), sycl::property_list{properties...});
}

template <class... Properties> sycl::queue ordered_queue(Properties... properties) {
  return unordered_queue(sycl::property::queue::in_order{}, properties...);
}

// A USM allocation that frees itself. Kernels capture `get()`.
template <class T = int> auto allocate(const sycl::queue &queue, sycl::usm::alloc kind, size_t count = N) {
  auto free = [context = queue.get_context()](T *data) { sycl::free(data, context); };
  std::unique_ptr<T[], decltype(free)> data(sycl::malloc<T>(count, queue, kind), free);
  EXPECT(data);
  return data;
}

template <class T = int> auto zeros(const sycl::queue &queue, size_t count = N) {
  auto data = allocate<T>(queue, sycl::usm::alloc::shared, count);
  std::fill_n(data.get(), count, T{});
  return data;
}

// Appends a decimal digit to each element, so that the result spells the order in which kernels ran.
inline sycl::event append_digit(sycl::queue &queue, int *data, int digit,
                                const std::vector<sycl::event> &after = {}) {
  return queue.parallel_for(N, after, [=](sycl::id<1> i) { data[i] = data[i] * 10 + digit; });
}

// The same, late enough that work which fails to wait for it gets there first.
inline sycl::event append_digit_slowly(sycl::queue &queue, int *data, int digit) {
  return queue.single_task([=] {
    for (volatile int spin = 0; spin < 2'000'000;)
      spin = spin + 1;
    for (size_t i = 0; i < N; ++i)
      data[i] = data[i] * 10 + digit;
  });
}

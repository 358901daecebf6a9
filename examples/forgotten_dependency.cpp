// A bug that usually hides: the last kernel reads two arrays, and depends on the writer of only one.
//
//   zeal run --shuffle 1 -- ./forgotten_dependency           wrong, in the same way each time
//   zeal run --shuffle 1 -- ./forgotten_dependency --fixed   right, with any seed
#include <algorithm>
#include <cstdio>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

constexpr size_t size = 256;
constexpr int rounds = 16;

int main(int argc, char **argv) {
  const bool fixed = argc > 1 && std::string(argv[1]) == "--fixed";
  sycl::queue queue;
  int *const a = sycl::malloc_shared<int>(3 * size, queue), *const b = a + size, *const sum = b + size;

  std::string wrong_rounds;
  for (int round = 0; round < rounds; ++round) {
    std::fill_n(a, 3 * size, 0);
    const sycl::event wrote_a = queue.parallel_for(size, [=](sycl::id<1> i) { a[i] = 1; });
    const sycl::event wrote_b = queue.parallel_for(size, [=](sycl::id<1> i) { b[i] = 2; });
    queue.submit([&](sycl::handler &h) {
      h.depends_on(wrote_a);
      if (fixed)
        h.depends_on(wrote_b);
      h.parallel_for(size, [=](sycl::id<1> i) { sum[i] = a[i] + b[i]; });
    });
    queue.wait();
    if (std::any_of(sum, sum + size, [](int each) { return each != 3; }))
      wrong_rounds += " " + std::to_string(round);
  }
  sycl::free(a, queue);

  if (wrong_rounds.empty())
    std::printf("right in all %d rounds\n", rounds);
  else
    std::printf("WRONG in rounds%s\n", wrong_rounds.c_str());
  return wrong_rounds.empty() ? 0 : 1;
}

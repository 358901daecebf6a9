// The SYCL workloads, for harness.cpp to measure through the whole stack on Intel's driver.
#include "decode.hpp"
#include "queues.hpp"
#include "running.hpp"
#include "steps.hpp"
#include "styles.hpp"

namespace {

Pattern find(const std::string &name) {
  for (const Patterns *patterns : {&decode::PATTERNS, &queues::PATTERNS, &styles::PATTERNS})
    if (patterns->count(name))
      return patterns->at(name);
  const size_t slash = name.find('/');
  const auto shape = steps::SHAPES.at(name.substr(0, slash));
  const int launches = std::stoi(name.substr(slash + 1));
  return {[=](Program &p) { return shape(p, launches); }, {1, 1, true}};
}

} // namespace

int main() {
  serve([](const char *name) { return open_workload(find(name)); });
}

// The models of PyTorch, for harness.cpp to measure. They are a program of their own because oneDNN is built
// for one release of SYCL.
#include "torch.hpp"
#include "running.hpp"

int main() {
  serve([](const char *name) { return open_workload(torch::PATTERNS.at(name)); });
}

// `torch NAME STEPS` makes that many steps of one of the benchmark's models of PyTorch.
#include "../../benches/workloads/torch.hpp"

int main(int, char **arguments) {
  Program program;
  const Round step = torch::PATTERNS.at(arguments[1]).start(program);
  for (int steps = std::stoi(arguments[2]); steps > 0; --steps) {
    step();
    program.queue.wait();
  }
}

// Runs the cases that the arguments name. They are one program because each compilation is slow.
#include "accessors.hpp"
#include "events.hpp"
#include "graphs.hpp"
#include "interop.hpp"
#include "kernels.hpp"
#include "leaks.hpp"
#include "memory.hpp"
#include "queues.hpp"

int main(int argc, char **argv) try {
  std::cout << "platform: " << device().get_platform().get_info<sycl::info::platform::name>() << std::endl;
  for (const std::string &name : std::vector<std::string>(argv + 1, argv + argc)) {
    EXPECT(cases().count(name));
    cases()[name]();
    std::cout << "passed: " << name << std::endl;
  }
} catch (const sycl::exception &error) {
  std::cerr << "SYCL exception: " << error.what() << std::endl;
  return 1;
}

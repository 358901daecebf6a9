// What a program tells harness.cpp about its work. harness.py declares the same for Python.
#pragma once

#include <dlfcn.h>

// The host's figures are for one round. A step is some rounds, and a batch is the steps that are measured at
// a time. A batch always ends with a wait.
struct Pace {
  int rounds_in_step;
  int steps_in_batch;
  bool waits_after_each_step;
};

struct Workload {
  Pace pace;
  void *state;
  void (*round)(void *state);
  void (*wait)(void *state);
};

// Answers the requests on standard input until it ends. `open` makes a new workload of a name, with its
// kernels built.
extern "C" void serve(const Workload *(*open)(const char *name));

// A function of the mock, which is preloaded.
template <class Function> Function *mock(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

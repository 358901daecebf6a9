// What a program tells harness.cpp about its work. llama_token.py declares the same for Python.
#pragma once

// Where a workload waits for the device.
enum class Waits { AfterBatch, AfterStep, WithinRounds };

// Figures are for one round. A step is what the host may submit ahead of the device, and a batch is what is
// measured at a time.
struct Pace {
  int rounds_in_step;
  int steps_in_batch;
  Waits waits;
};

struct Workload {
  Pace pace;
  void *state;
  void (*round)(void *state);
  void (*wait)(void *state);
};

// Answers the requests on standard input until it ends. `prepare` gives the workload of a name, with its
// kernels built, and is called once for each name.
extern "C" void serve(const Workload *(*prepare)(const char *name));

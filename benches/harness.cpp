// Measures a program's workloads on Intel's driver over the mock. Each request is a line, and is answered by
// a line `answer NUMBER`.
//
//   learn NAME          Has callgrind dump each of the first steps, as `NAME.stepN`. Gives a step's rounds.
//   count NAME PAUSES   Has callgrind dump a batch in steady state, as `NAME.steady`. Gives its rounds.
//                       Pauses that often after each step's submissions, for other threads to work.
//   time NAME           Gives the host's nanoseconds for a round.
//   simulate NAME NS    Gives the nanoseconds for a step and its wait, if kernels take NS.
//   run NAME STEPS      Makes that many steps with their waits, on a device that runs freely.
//
// The first three keep the device in lockstep with the host: it stands still while a step is submitted, and
// catches up after the step or when the host waits. `simulate` needs a process of its own.
#include "harness.hpp"

#include <dlfcn.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <chrono>
#include <cstdint>
#include <iostream>
#include <map>
#include <set>
#include <sstream>
#include <string>

namespace {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::duration<double, std::nano>;

// Only a hang should reach this, and it ends the process.
constexpr unsigned SECONDS_FOR_A_REQUEST = 600;
constexpr int LEARNING_STEPS = 8;
// These fill pools and caches, and let an adapter learn.
constexpr int WARM_BATCHES = 2;
constexpr int WARM_SIMULATED_STEPS = 12;
constexpr std::chrono::milliseconds SIMULATED_BATCH{3};
// A query that finds work pending polls once, as a wait does again and again. Outside the program's own
// waits the device lets this many pass, so that queries find it busy and a wait inside a call still ends.
constexpr uint32_t POLLS_WHILE_SUBMITTING = 1000;

template <class Function> Function *mock(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

const auto hold = mock<void(int)>("mock_xe_hold");
const auto catch_up = mock<void()>("mock_xe_catch_up");
const auto catch_up_after = mock<void(uint32_t)>("mock_xe_catch_up_after");
const auto time_as_gpu = mock<uint64_t()>("mock_xe_time_as_gpu");
const auto set_kernel_time = mock<void(uint64_t)>("mock_xe_kernel_time");

void submit(const Workload &work) {
  for (int round = 0; round < work.pace.rounds_in_step; ++round)
    work.round(work.state);
}

// Valgrind runs one thread at a time. Each pause gives another thread a turn, and is not counted itself.
void let_others_run(uint64_t pauses) {
  CALLGRIND_TOGGLE_COLLECT;
  for (uint64_t pause = 0; pause < pauses; ++pause)
    usleep(100);
  CALLGRIND_TOGGLE_COLLECT;
}

void step(const Workload &work, uint64_t pauses = 0) {
  catch_up_after(work.pace.waits == Waits::WithinRounds ? 1 : POLLS_WHILE_SUBMITTING);
  submit(work);
  if (pauses)
    let_others_run(pauses);
  catch_up_after(1);
  if (work.pace.waits != Waits::AfterBatch)
    work.wait(work.state);
  catch_up();
}

// Ends with a wait, so that an adapter can leave nothing for later. Gives the number of rounds.
int batch(const Workload &work, uint64_t pauses = 0) {
  for (int index = 0; index < work.pace.steps_in_batch; ++index)
    step(work, pauses);
  if (work.pace.waits == Waits::AfterBatch)
    work.wait(work.state);
  return work.pace.steps_in_batch * work.pace.rounds_in_step;
}

// Callgrind dumps all threads' instructions since its last dump.
void dump(const std::string &label) { CALLGRIND_DUMP_STATS_AT(label.c_str()); }

double learn(const std::string &name, const Workload &work) {
  CALLGRIND_START_INSTRUMENTATION;
  CALLGRIND_ZERO_STATS;
  for (int index = 1; index <= LEARNING_STEPS; ++index) {
    step(work);
    dump(name + ".step" + std::to_string(index));
  }
  work.wait(work.state);
  CALLGRIND_STOP_INSTRUMENTATION;
  return work.pace.rounds_in_step;
}

double count(const std::string &name, const Workload &work, uint64_t pauses) {
  for (int index = 0; index < WARM_BATCHES; ++index)
    batch(work, pauses);
  CALLGRIND_START_INSTRUMENTATION;
  CALLGRIND_ZERO_STATS;
  const int rounds = batch(work, pauses);
  dump(name + ".steady");
  CALLGRIND_STOP_INSTRUMENTATION;
  return rounds;
}

// A batch that is not timed comes first: another process has had the processor and its caches meanwhile.
double time(const Workload &work, bool is_new) {
  for (int index = 0; index < (is_new ? WARM_BATCHES : 1); ++index)
    batch(work);
  const uint64_t as_gpu = time_as_gpu();
  const auto start = Clock::now();
  const int rounds = batch(work);
  return (Nanoseconds(Clock::now() - start).count() - (time_as_gpu() - as_gpu)) / rounds;
}

// Lets the device's own thread run while this lives. It takes a core, which others need between turns.
struct FreeRun {
  FreeRun() {
    catch_up_after(0);
    hold(false);
  }
  ~FreeRun() {
    hold(true);
    catch_up_after(1);
    catch_up();
  }
};

void run(const Workload &work, uint64_t steps) {
  for (uint64_t index = 0; index < steps; ++index) {
    submit(work);
    work.wait(work.state);
  }
}

double simulate(const Workload &work, uint64_t kernel_time, bool is_new) {
  set_kernel_time(kernel_time);
  mock<void(int)>("mock_xe_spin")(true);
  const FreeRun free_run;
  run(work, is_new ? WARM_SIMULATED_STEPS : 1);
  int steps = 0;
  const auto start = Clock::now();
  for (; Clock::now() - start < SIMULATED_BATCH; ++steps)
    run(work, 1);
  return Nanoseconds(Clock::now() - start).count() / steps;
}

double answer(const std::string &verb, const std::string &name, const Workload &work, uint64_t number,
              bool is_new) {
  if (verb == "learn")
    return learn(name, work);
  if (verb == "count")
    return count(name, work, number);
  if (verb == "time")
    return time(work, is_new);
  if (verb == "simulate")
    return simulate(work, number, is_new);
  if (verb != "run")
    throw std::invalid_argument("there is no request named " + verb);
  const FreeRun free_run;
  run(work, number);
  return number;
}

} // namespace

void serve(const Workload *(*prepare)(const char *name)) {
  hold(true);
  catch_up_after(1);
  std::map<std::string, const Workload *> workloads;
  std::set<std::string> requests;
  for (std::string request; std::getline(std::cin, request);) {
    std::string verb, name;
    uint64_t number = 0;
    std::istringstream(request) >> verb >> name >> number;
    alarm(SECONDS_FOR_A_REQUEST);
    const Workload *&work = workloads[name];
    if (!work) {
      const FreeRun free_run;
      work = prepare(name.c_str());
    }
    const double value = answer(verb, name, *work, number, requests.insert(request).second);
    alarm(0);
    std::cout << "answer " << value << std::endl;
  }
  hold(false);
}

// Measures a program's workloads on Intel's driver over the mock. Each request is a line, and is answered by
// a line `answer NUMBER...`. Times are in nanoseconds.
//
//   open NAME        Makes a new workload, to which the next requests apply.
//
// These measure the host. The device keeps up: it finishes each submission before the driver returns.
//
//   learn STEPS      Has callgrind dump each of the first steps, as `NAME.stepN`. Gives a step's rounds.
//   count            Has callgrind dump a batch in steady state, as `NAME.steady`. Gives its rounds.
//   time             Gives the host's time for a round.
//   repeat STEPS     Makes that many steps.
//
// These measure whole steps, each with its wait. The device runs on a core of its own.
//
//   device KERNEL GROUP STALL   Sets the time of a kernel, of each work-group on top, and of a stall.
//   steps UNTIMED TIMED         Gives the wall time and the processor time of a step.
//   each STEPS                  Gives the wall time up to the end of each step.
#include "harness.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <cstdint>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Numbers = std::vector<double>;

// Only a hang should reach this, and it ends the process.
constexpr unsigned SECONDS_FOR_A_REQUEST = 600;
// These fill pools and caches, and let an adapter learn. With the long bound on holding that it has under
// valgrind, zeal learns sooner.
constexpr int BATCHES_BEFORE_COUNTING = 3, BATCHES_BEFORE_TIMING = 12;

const auto hold = mock<void(int)>("mock_xe_hold");
const auto lockstep = mock<void(int)>("mock_xe_lockstep");
const auto spin = mock<void(int)>("mock_xe_spin");
const auto time_as_gpu = mock<uint64_t()>("mock_xe_time_as_gpu");
const auto gpu_thread = mock<pthread_t()>("mock_xe_thread");
const auto gpu_thread_time = mock<uint64_t()>("mock_xe_thread_time");

double read_clock(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

double wall_time() { return read_clock(CLOCK_MONOTONIC); }

// Of all threads but the mock's. Asking for that thread's time first brings the process's total up to date.
double processor_time() {
  const double gpu = gpu_thread_time();
  return read_clock(CLOCK_PROCESS_CPUTIME_ID) - gpu;
}

// Between requests the device is frozen, so that it takes nothing from a process whose turn it is.
struct KeepingUp {
  KeepingUp() { lockstep(true); }
  ~KeepingUp() {
    lockstep(false);
    hold(true);
  }
};

void pin(pthread_t thread, int core) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(core, &one);
  pthread_setaffinity_np(thread, sizeof one, &one);
}

// The device's thread takes the last of the benchmark's cores, even where this process was given only the
// first. The calling thread starts on the first, and is then free to move as before.
struct RunningFreely {
  RunningFreely() {
    cpu_set_t all, own;
    sched_getaffinity(getppid(), sizeof all, &all);
    sched_getaffinity(0, sizeof own, &own);
    std::vector<int> cores;
    for (int core = 0; core < CPU_SETSIZE; ++core)
      if (CPU_ISSET(core, &all))
        cores.push_back(core);
    pin(gpu_thread(), cores.back());
    pin(pthread_self(), cores.front());
    sched_setaffinity(0, sizeof own, &own);
    spin(true);
    hold(false);
  }
  ~RunningFreely() {
    hold(true);
    spin(false);
  }
};

class Bench {
public:
  explicit Bench(const Workload *(*open)(const char *)) : make(open) {}

  Numbers answer(const std::string &request) {
    std::istringstream words(request);
    std::string verb;
    words >> verb;
    const auto number = [&] {
      uint64_t value = 0;
      words >> value;
      return value;
    };
    if (verb == "open" && words >> name)
      return open();
    if (verb == "learn")
      return learn(number());
    if (verb == "count")
      return count();
    if (verb == "time")
      return time();
    if (verb == "repeat")
      return repeat(number());
    if (verb == "each")
      return each(number());
    if (verb == "steps") {
      const uint64_t untimed = number();
      return steps(untimed, number());
    }
    if (verb != "device")
      throw std::invalid_argument("there is no request named " + verb);
    for (const char *setter : {"mock_xe_kernel_time", "mock_xe_group_time", "mock_xe_stall_time"})
      mock<void(uint64_t)>(setter)(number());
    return {};
  }

private:
  const Workload *(*make)(const char *);
  const Workload *work = nullptr;
  std::string name;
  bool is_warm = false;

  Numbers open() {
    answer("device 0 0 0");
    hold(false);
    work = make(name.c_str());
    hold(true);
    is_warm = false;
    return {};
  }

  void step(bool waits) {
    for (int round = 0; round < work->pace.rounds_in_step; ++round)
      work->round(work->state);
    if (waits)
      work->wait(work->state);
  }

  // The wait at the end keeps an adapter from leaving work for later.
  void make_steps(uint64_t count) {
    for (uint64_t index = 1; index <= count; ++index)
      step(work->pace.waits_after_each_step || index == count);
  }

  // Gives the number of rounds.
  double batch() {
    make_steps(work->pace.steps_in_batch);
    return work->pace.steps_in_batch * work->pace.rounds_in_step;
  }

  // Once warm, one batch is enough to win back the caches that another process has had meanwhile.
  void warm_up(int batches) {
    for (int index = 0; index < (is_warm ? 1 : batches); ++index)
      batch();
    is_warm = true;
  }

  // Callgrind dumps all threads' instructions since its last dump.
  void dump(const std::string &part) {
    const std::string label = name + "." + part;
    CALLGRIND_DUMP_STATS_AT(label.c_str());
  }

  Numbers learn(uint64_t count) {
    const KeepingUp device;
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
    for (uint64_t index = 1; index <= count; ++index) {
      step(work->pace.waits_after_each_step);
      dump("step" + std::to_string(index));
    }
    work->wait(work->state);
    CALLGRIND_STOP_INSTRUMENTATION;
    return {double(work->pace.rounds_in_step)};
  }

  Numbers count() {
    const KeepingUp device;
    warm_up(BATCHES_BEFORE_COUNTING);
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
    const double rounds = batch();
    dump("steady");
    CALLGRIND_STOP_INSTRUMENTATION;
    return {rounds};
  }

  Numbers time() {
    const KeepingUp device;
    warm_up(BATCHES_BEFORE_TIMING);
    const double start = wall_time() - time_as_gpu(), rounds = batch();
    return {(wall_time() - time_as_gpu() - start) / rounds};
  }

  // Short steps go on for 1.5 s, so that learning takes as small a part of each workload.
  Numbers repeat(uint64_t count) {
    const KeepingUp device;
    const double start = wall_time();
    do
      make_steps(count);
    while (wall_time() < start + 15e8);
    return {};
  }

  Numbers steps(uint64_t untimed, uint64_t timed) {
    const RunningFreely device;
    for (uint64_t index = 0; index < untimed; ++index)
      step(true);
    const double processor = processor_time(), start = wall_time();
    for (uint64_t index = 0; index < timed; ++index)
      step(true);
    return {(wall_time() - start) / timed, (processor_time() - processor) / timed};
  }

  // Gives the time from the start of the first step to the end of each.
  Numbers each(uint64_t count) {
    const RunningFreely device;
    // The device's thread has to wake up, which a GPU would not.
    for (const double start = wall_time(); wall_time() < start + 200e3;)
      sched_yield();
    Numbers times(count);
    const double start = wall_time();
    for (double &time : times) {
      step(true);
      time = wall_time() - start;
    }
    return times;
  }
};

} // namespace

void serve(const Workload *(*open)(const char *name)) {
  Bench bench(open);
  for (std::string request; std::getline(std::cin, request);) {
    alarm(SECONDS_FOR_A_REQUEST);
    const Numbers numbers = bench.answer(request);
    alarm(0);
    std::cout << "answer" << std::setprecision(10);
    for (const double number : numbers)
      std::cout << ' ' << number;
    std::cout << std::endl;
  }
  hold(false);
}

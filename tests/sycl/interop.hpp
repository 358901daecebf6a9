// Programs that also call Level Zero themselves.
#pragma once

#include <dlfcn.h>

#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <thread>

#include "harness.hpp"

namespace interop = sycl::ext::oneapi::level_zero;

// Calls the loader that the adapter opened. The compiler's package has no Level Zero headers.
template <class... Arguments> void ze(const char *name, Arguments... arguments) {
  void *function = dlsym(dlopen("libze_loader.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  EXPECT(function);
  if (const auto result = reinterpret_cast<uint32_t (*)(Arguments...)>(function)(arguments...))
    fail(__FILE__, __LINE__, name + (" gave " + std::to_string(result)));
}

inline void append_fill(ze_command_list_handle_t list, int *data, int value) {
  ze("zeCommandListAppendMemoryFill", list, data, &value, sizeof value, N * sizeof value, nullptr, 0u,
     nullptr);
}

// `interop_handle::get_native_queue` makes the same UR call, but does not compile for Level Zero in 2025.3.
inline ze_command_list_handle_t list_of(const sycl::queue &queue) {
  return std::get<ze_command_list_handle_t>(sycl::get_native<level_zero>(queue));
}

// An event that only the host signals.
struct NativeEvent {
  void *pool = nullptr;
  ze_event_handle_t handle = nullptr;

  explicit NativeEvent(const sycl::context &context) {
    constexpr uint32_t pool_type = 0x10, event_type = 0x11, host_visible = 1, host_scope = 4;
    const struct {
      uint32_t type;
      void *next;
      uint32_t flags, count;
    } pool_description{pool_type, nullptr, host_visible, 1};
    const struct {
      uint32_t type;
      void *next;
      uint32_t index, signal, wait;
    } description{event_type, nullptr, 0, host_scope, host_scope};
    ze("zeEventPoolCreate", sycl::get_native<level_zero>(context), &pool_description, 0u, nullptr, &pool);
    ze("zeEventCreate", pool, &description, &handle);
  }

  ~NativeEvent() {
    ze("zeEventDestroy", handle);
    ze("zeEventPoolDestroy", pool);
  }
};

CASE(native_handles) {
  auto queue = ordered_queue();
  const auto platform = device().get_platform();
  EXPECT(sycl::make_platform<level_zero>(sycl::get_native<level_zero>(platform)) == platform);
  EXPECT(sycl::make_device<level_zero>(sycl::get_native<level_zero>(device())) == device());

  const auto context = sycl::make_context<level_zero>(
      {sycl::get_native<level_zero>(queue.get_context()), {device()}, interop::ownership::keep});
  auto data = zeros(queue);
  auto adopted =
      sycl::make_queue<level_zero>({sycl::get_native<level_zero>(queue), device(), interop::ownership::keep,
                                    sycl::property_list{sycl::property::queue::in_order{}}},
                                   context);
  append_digit(adopted, data.get(), 1).wait();
  const auto last = append_digit_slowly(queue, data.get(), 2);
  ze("zeEventHostSynchronize", sycl::get_native<level_zero>(last), UINT64_MAX);
  expect_all(data, 12);
  queue.wait();
}

CASE(native_list) {
  auto queue = ordered_queue();
  auto data = zeros(queue);
  append_digit_slowly(queue, data.get(), 1);
  append_fill(list_of(queue), data.get(), 7);
  append_digit(queue, data.get(), 2).wait();
  expect_all(data, 72);
}

CASE(native_event_gates_a_queue) {
  auto queue = ordered_queue();
  auto data = zeros(queue);
  append_digit(queue, data.get(), 1).wait();
  const NativeEvent gate(queue.get_context());
  queue.ext_oneapi_submit_barrier(
      {sycl::make_event<level_zero>({gate.handle, interop::ownership::keep}, queue.get_context())});
  const auto gated = append_digit(queue, data.get(), 2);
  // Time for a kernel that ignored the gate to show itself. A correct run cannot fail for being slow.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT(gated.get_info<sycl::info::event::command_execution_status>() !=
         sycl::info::event_command_status::complete);
  ze("zeEventHostSignal", gate.handle);
  queue.wait();
  expect_all(data, 12);
}

CASE(native_commands) {
  for (auto queue : {ordered_queue(), unordered_queue()}) {
    auto data = zeros(queue);
    const auto before = append_digit_slowly(queue, data.get(), 1);
    const auto native = queue.submit([&](sycl::handler &h) {
      h.depends_on(before);
      h.ext_codeplay_enqueue_native_command(
          [queue, data = data.get()](sycl::interop_handle) { append_fill(list_of(queue), data, 7); });
    });
    append_digit(queue, data.get(), 2, {native}).wait();
    expect_all(data, 72);
  }
}

CASE(native_buffer_memory) {
  auto queue = ordered_queue();
  sycl::buffer<int> buffer(N);
  queue.submit([&](sycl::handler &h) { h.fill(sycl::accessor(buffer, h, sycl::write_only), 1); });
  queue.submit([&](sycl::handler &h) {
    sycl::accessor data(buffer, h);
    h.host_task([=](sycl::interop_handle handle) {
      const auto list = list_of(queue);
      append_fill(list, static_cast<int *>(handle.get_native_mem<level_zero>(data)), 7);
      ze("zeCommandListHostSynchronize", list, UINT64_MAX);
    });
  });
  expect_all(sycl::host_accessor(buffer), 7);
}

// A stencil on a ring of ranks. Each rank writes its edge cells straight into its neighbours' device memory,
// which it has opened through IPC handles. Every step is the same run of launches, so zeal replays it.
#include <cstdint>
#include <iostream>
#include <mpi.h>
#include <sycl/ext/oneapi/experimental/ipc_memory.hpp>
#include <sycl/sycl.hpp>
#include <vector>

namespace ipc = sycl::ext::oneapi::experimental::ipc;
using Cell = uint32_t;

constexpr size_t CELLS = 32, STEPS = 200, STIRS = 40;

// Any cell that is stale or misplaced changes the result.
static Cell mix(Cell left, Cell middle, Cell right) { return 3 * left + 5 * middle + 7 * right + 1; }
static Cell stir(Cell cell, size_t round) { return 9 * cell + round; }

static std::vector<Cell> on_host(size_t count) {
  std::vector<Cell> cells(count), next(count);
  for (size_t i = 0; i < count; ++i)
    cells[i] = i;
  for (size_t step = 0; step < STEPS; ++step) {
    for (Cell &cell : cells)
      for (size_t round = 0; round < STIRS; ++round)
        cell = stir(cell, round);
    for (size_t i = 0; i < count; ++i)
      next[i] = mix(cells[(i + count - 1) % count], cells[i], cells[(i + 1) % count]);
    cells.swap(next);
  }
  return cells;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  sycl::queue queue(sycl::gpu_selector_v, sycl::property::queue::in_order{});
  const sycl::context context = queue.get_context();

  // There are two pairs of halo cells, so that a neighbour that is a step ahead writes to the other pair.
  Cell *halos = sycl::malloc_device<Cell>(4, queue);
  Cell *cells = sycl::malloc_device<Cell>(CELLS, queue), *next = sycl::malloc_device<Cell>(CELLS, queue);
  auto handle = ipc::memory::get(halos, context);
  const auto own = handle.data();
  std::vector<std::byte> all(own.size() * ranks);
  MPI_Allgather(own.data(), own.size(), MPI_BYTE, all.data(), own.size(), MPI_BYTE, MPI_COMM_WORLD);
  const auto open = [&](int other) {
    const auto first = all.begin() + own.size() * ((other + ranks) % ranks);
    return static_cast<Cell *>(
        ipc::memory::open(decltype(own)(first, first + own.size()), context, queue.get_device()));
  };
  Cell *left = open(rank - 1), *right = ranks == 2 ? left : open(rank + 1);

  queue.parallel_for(CELLS, [=](sycl::id<1> i) { cells[i] = rank * CELLS + i; });
  for (size_t step = 0; step < STEPS; ++step) {
    const size_t pair = 2 * (step % 2);
    for (size_t round = 0; round < STIRS; ++round)
      queue.parallel_for(CELLS, [=](sycl::id<1> i) { cells[i] = stir(cells[i], round); });
    queue.single_task([=] {
      left[pair + 1] = cells[0];
      right[pair] = cells[CELLS - 1];
    });
    queue.wait();
    MPI_Barrier(MPI_COMM_WORLD);
    queue.parallel_for(CELLS, [=](sycl::id<1> id) {
      const size_t i = id;
      next[i] =
          mix(i == 0 ? halos[pair] : cells[i - 1], cells[i], i == CELLS - 1 ? halos[pair + 1] : cells[i + 1]);
    });
    std::swap(cells, next);
  }

  std::vector<Cell> result(CELLS);
  queue.copy(cells, result.data(), CELLS).wait();
  const bool is_right =
      std::equal(result.begin(), result.end(), on_host(CELLS * ranks).begin() + rank * CELLS);
  std::cout << "rank " + std::to_string(rank) + (is_right ? ": right\n" : ": WRONG\n") << std::flush;

  ipc::memory::close(left, context);
  if (right != left)
    ipc::memory::close(right, context);
  MPI_Barrier(MPI_COMM_WORLD);
  ipc::memory::put(handle, context);
  for (Cell *memory : {halos, cells, next})
    sycl::free(memory, queue);
  MPI_Finalize();
  return !is_right;
}

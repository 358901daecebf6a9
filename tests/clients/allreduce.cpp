// Sums device memory over all ranks with oneCCL, again and again, and checks each sum.
#include <iostream>
#include <mpi.h>
#include <oneapi/ccl.hpp>
#include <sycl/sycl.hpp>
#include <vector>

constexpr size_t COUNT = 1024;
constexpr int ROUNDS = 10;

static bool sums_are_right(int rank, int ranks) {
  ccl::kvs::address_type address;
  auto store = rank == 0 ? ccl::create_main_kvs() : nullptr;
  if (store)
    address = store->get_address();
  MPI_Bcast(address.data(), address.size(), MPI_BYTE, 0, MPI_COMM_WORLD);
  if (!store)
    store = ccl::create_kvs(address);

  sycl::queue queue(sycl::gpu_selector_v, sycl::property::queue::in_order{});
  auto device = ccl::create_device(queue.get_device());
  auto context = ccl::create_context(queue.get_context());
  auto communicator = ccl::create_communicator(ranks, rank, device, context, store);
  auto stream = ccl::create_stream(queue);

  int *terms = sycl::malloc_device<int>(COUNT, queue), *sums = sycl::malloc_device<int>(COUNT, queue);
  std::vector<int> result(COUNT);
  bool is_right = true;
  for (int round = 0; round < ROUNDS; ++round) {
    queue.parallel_for(COUNT, [=](sycl::id<1> i) { terms[i] = (rank + 1) * (i + round); });
    ccl::allreduce(terms, sums, COUNT, ccl::reduction::sum, communicator, stream).wait();
    queue.copy(sums, result.data(), COUNT).wait();
    for (size_t i = 0; i < COUNT; ++i)
      is_right &= result[i] == ranks * (ranks + 1) / 2 * static_cast<int>(i + round);
  }
  sycl::free(terms, queue);
  sycl::free(sums, queue);
  return is_right;
}

int main(int argc, char **argv) {
  ccl::init();
  MPI_Init(&argc, &argv);
  // oneCCL's own clean-up at exit still needs MPI.
  std::atexit([] { MPI_Finalize(); });
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const bool is_right = sums_are_right(rank, ranks);
  std::cout << "rank " + std::to_string(rank) + (is_right ? ": right\n" : ": WRONG\n") << std::flush;
  return !is_right;
}

.PHONY: build demo wheel install uninstall test-packages test-clients test test-loom test-intel test-gpu soak memcheck bench

# Exported, so that the shell needs no quoting of it.
export PREFIX ?= $(HOME)/.local
release = $${CARGO_TARGET_DIR:-target}/release

build:
	cargo build --release --workspace

demo: target/examples/wave build
	"$(release)/zeal" run --stats -- $<
	@echo "Without a GPU this shows only that zeal runs. The CPU device is itself the limit, so zeal replays few launches"
	@echo "there, and the share varies from run to run. docs/benchmarks.md has what it saves with a device that keeps up."

target/examples/%: examples/%.cpp
	@mkdir -p $(@D)
	sycl=$$(scripts/toolchain sycl) && "$$sycl/bin/icpx" -fsycl -O2 $< -Wl,-rpath,"$$sycl/lib" -o $@

install: build
	scripts/install install "$$PREFIX" "$(release)"

uninstall:
	scripts/install uninstall "$$PREFIX"

# For the oldest glibc that Intel's own wheels run on.
wheel:
	python3 -m pip wheel --verbose --no-deps --wheel-dir dist --config-settings glibc=2.28 .

# Every test, and then the tests of the adapter on each configuration of the CPU device.
test: test-loom
	cargo test --workspace
	scripts/test-matrix cpu

# Every interleaving of the lock-free parts. A folder of its own keeps the flag from rebuilding the rest.
test-loom:
	RUSTFLAGS="--cfg loom" cargo test --target-dir target/loom --package level-zero --package event-pool --package queue --lib models::

# On Intel's real driver, with no GPU.
test-intel:
	scripts/test-matrix intel

# On this machine's own driver and Intel GPU.
test-gpu:
	scripts/test-matrix gpu

# Long runs with no queue wait, on optimised libraries.
soak: run = CARGO_PROFILE_BENCH_OPT_LEVEL=1 cargo test --profile bench --test ur -- --nocapture soak::memory
soak:
	ZEAL_TEST_SOAK=50000000 $(run)
	ZEAL_TEST_SOAK=50000000 ZEAL_TEST_BED=intel $(run)

# The UR-level tests under valgrind. The first variable keeps kernels to instructions that it knows.
memcheck: options = -q --error-exitcode=1 --fair-sched=yes --read-inline-info=no --vex-guest-chase=no
memcheck:
	CL_CONFIG_CPU_TARGET_ARCH=core-avx2 ZEAL_TEST_BRIEF=1 \
	ZEAL_TEST_UNDER="valgrind $(options) --suppressions=tests/memcheck.supp" cargo test --test ur $(ONLY)

# Both pip routes and `make install`, outside the checkout.
test-packages:
	scripts/test-packages

# Real programs from the registries, one at a time. ONLY picks tests by name.
test-clients:
	cargo test --workspace --test clients -- --ignored --test-threads 1 $(ONLY)

# Prints the tables, and writes their summary and the chart to docs/. Needs valgrind and two idle cores.
bench:
	cargo bench --bench submission -- --publish host-instructions replayed host-times steps first-steps waits instructions

.PHONY: build test test-loom test-intel test-gpu bench

build:
	cargo build --release --workspace

# Every test, and then the tests of the adapter on each configuration of the CPU device.
test: test-loom
	cargo test --workspace
	scripts/test-matrix cpu

# Every interleaving of the lock-free parts. A folder of its own keeps the flag from rebuilding the rest.
test-loom:
	RUSTFLAGS="--cfg loom" cargo test --target-dir target/loom --package event-pool --package queue --lib models::

# On Intel's real driver, with no GPU.
test-intel:
	scripts/test-matrix intel

# On this machine's own driver and Intel GPU.
test-gpu:
	scripts/test-matrix gpu

# Prints the whole table, and writes it and the chart to docs/. Needs valgrind.
bench:
	cargo bench --bench submission -- --publish instructions times stack-instructions stack-times

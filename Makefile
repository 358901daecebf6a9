.PHONY: build test test-intel test-gpu bench

build:
	cargo build --release --workspace

# Every test, and then the tests of the adapter on each configuration of the CPU device.
test:
	cargo test --workspace
	scripts/test-matrix cpu

# On Intel's real driver, with no GPU.
test-intel:
	scripts/test-matrix intel

# On this machine's own driver and Intel GPU.
test-gpu:
	scripts/test-matrix gpu

# The whole table, and the chart in docs/.
bench:
	cargo bench --bench submission -- --chart docs/performance.svg instructions times stack-instructions stack-times

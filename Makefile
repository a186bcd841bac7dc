# A shell that was opened before rustup ran does not have cargo on its PATH yet.
CARGO_DIR := $(shell scripts/find-cargo 2>/dev/null)
export PATH := $(if $(CARGO_DIR),$(CARGO_DIR):)$(PATH)
CARGO := $(if $(CARGO_DIR),"$(CARGO_DIR)/cargo",cargo)

.PHONY: install demo test test-verbs test-models test-newest-ucx test-ompi5 test-slurm test-aarch64 test-cuda gpu-bundle lint rust

demo: rust
	@scripts/install-packages build
	$(CARGO) build --release --locked
	target/release/ferry info
	target/release/ferry bench am_latency am_rate put_rate put_bandwidth atomic_latency --threads 2

test: rust
	@scripts/install-packages build test
	scripts/count-skips tests/expected-skips/test $(CARGO) test --workspace --locked

test-verbs: rust
	@scripts/install-packages build test
	scripts/count-skips tests/expected-skips/test-verbs scripts/test-verbs $(SUITES)

test-models: rust
	@scripts/install-packages build test
	scripts/count-skips tests/expected-skips/test-models scripts/test-models

test-newest-ucx: rust
	@scripts/install-packages build test
	scripts/count-skips tests/expected-skips/test scripts/with-newest-ucx $(CARGO) test --workspace --locked

test-ompi5: rust
	@scripts/install-packages build test
	scripts/count-skips tests/expected-skips/test scripts/with-ompi5 $(CARGO) test --workspace --locked --test embedding open_mpi

test-slurm: rust
	@scripts/install-packages build test slurm
	$(CARGO) build --locked
	tests/launcher/slurm "$${CARGO_TARGET_DIR:-target}/debug/ferry"

test-aarch64: rust
	@scripts/install-packages build aarch64
	scripts/test-aarch64

test-cuda: rust
	@scripts/install-packages build test
	scripts/count-skips /dev/null scripts/with-ompi5 scripts/test-cuda

gpu-bundle: rust
	@scripts/install-packages build
	scripts/with-newest-ucx tests/device/bundle/make

lint: rust
	@scripts/install-packages build lint
	$(CARGO) fmt --all --check
	$(CARGO) check --workspace --locked
	! $(CARGO) tree --package ferry --no-default-features --edges normal --locked | grep -E 'clap|indicatif|plotters|serde_json'
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --workspace --no-deps --locked
	$(MAKE) -C ompi check
	$(CC) -Wall -Wextra -Werror -fsyntax-only -Icapi/include -Ishmem/include tests/device/*.c tests/device/bundle/*.c tests/device/programs/symmetric.c
	@! grep -rnE '\b(u|nano)?sleep\(' tests --exclude=waiting.rs --exclude=check.h || \
		{ echo "A test waits for a condition; see docs/testing.md." && false; }
	shellcheck scripts/* shmem/install/ferry-oshcc.in benches/*/compare benches/instructions/scale tests/cluster/two-hosts tests/launcher/slurm tests/device/bundle/make tests/device/bundle/run fuzz/run .ci/run

# PREFIX, DESTDIR and PROFILE are explained in the script.
install: rust
	@scripts/install-packages build
	scripts/install

# Says how to get a recent enough Rust, if there is none.
rust:
	@scripts/find-cargo >/dev/null

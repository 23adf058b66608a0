# make          builds build/release/bin/kimi and build/release/lib/libkimi.so
# make run      ... and writes text with the demo model; ARGS go to `kimi run`
# make test     builds and runs the tests; PRESET=asan or PRESET=tsan adds sanitizers
# make bench    builds and runs the kernel benchmarks; ARGS go to Google Benchmark

PRESET ?= release
BUILD := build/$(PRESET)

.PHONY: all run test bench clean
.NOTPARALLEL:

# $(call build,PACKAGE GROUPS,CMAKE OPTIONS,TARGET). An option that one goal turns on stays on.
define build
	@sh cmake/install-packages.sh $(1)
	@cmake --preset $(PRESET) --log-level=WARNING $(2) >/dev/null
	@cmake --build --preset $(PRESET) --target $(3)
endef

all:
	$(call build,build,,kimi_cli)

run: all
	@$(BUILD)/bin/kimi run $(ARGS)

test:
	$(call build,build test,-DKIMI_BUILD_TESTS=ON,all)
	@ctest --preset $(PRESET) --parallel $$(nproc)

bench:
	$(call build,build bench,-DKIMI_BUILD_BENCHMARKS=ON,kimi-bench-kernels)
	@$(BUILD)/bin/kimi-bench-kernels $(ARGS)

clean:
	rm -rf build

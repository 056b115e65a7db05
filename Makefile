# Thin wrappers over the CMake presets, which first install any missing Debian or Ubuntu package.
# Plain `cmake --preset release` does the same build and never installs anything.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PREFIX ?= /usr/local
# For CMake, which remembers them. For example: make test OPTIONS=-DBUILD_SHARED_LIBS=ON
OPTIONS =

.PHONY: run test test-gpu bench install package installable build configure clean

run: configure
	cmake --build --preset release --parallel $(JOBS) --target tour
	build/release/examples/tour

test: build
	@cmake/packages.sh test || true
	ctest --preset release --parallel $(JOBS)

# Everything that needs a GPU. Unlike `make test`, it fails where there is none.
test-gpu: configure
	cmake --build --preset release --parallel $(JOBS) --target gpu_programs
	build/release/twingrad eval 'ones([2])' --device cuda
	ctest --preset release --parallel $(JOBS) --label-regex '^gpu$$'
	cd tests && compute-sanitizer --error-exitcode 1 --report-api-errors no \
	  ../build/release/tests/twingrad_tests --device=cuda --gtest_filter='Gpu*-*EveryOp*' --gtest_brief=1
	build/release/benchmarks/twingrad_workloads --device cuda --benchmark_min_time=0.2

# The comparison of docs/performance.md. For example: make bench BENCH='spmm --threads 2'
bench: configure
	cmake --build --preset release --parallel $(JOBS) --target twingrad_workloads
	benchmarks/peers/install.sh
	benchmarks/peers/compare.py build/release/benchmarks/twingrad_workloads $(BENCH)

install: installable
	cmake --install build/release --strip --prefix '$(PREFIX)'

# A tarball and, on Debian or Ubuntu, .deb files, in build/release/packages.
package: installable
	cpack --config build/release/CPackConfig.cmake

installable: configure
	cmake --build --preset release --parallel $(JOBS) --target installable

build: configure
	cmake --build --preset release --parallel $(JOBS)

configure:
	@cmake/packages.sh build
	cmake --preset release --log-level=WARNING $(OPTIONS)

clean:
	rm -rf build

# A thin front for Meson. Apart from plain `make`, the targets first install what they miss.
PREFIX ?= /usr/local
BUILD ?= build
PYTHON ?= /usr/bin/python3
OPTIONS ?=
FUZZ_SECONDS ?= 600
ROOTS ?= /var/tmp/hotlens-roots
TESTS ?= tests/e2e
PYTEST = HOTLENS_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -n auto

.PHONY: all everything demo test test-all run-tests sanitize fuzz lint format docs bench clean
.PHONY: install uninstall deb test-clang test-aarch64 test-install

all: $(BUILD)/build.ninja
	@ninja -C $(BUILD) hotlens tools/manuals/share

$(BUILD)/build.ninja:
	@scripts/setup --check build
	meson setup $(BUILD) $(OPTIONS)

DEMO = --no-pager annotate --stdio2 --source -i examples/arm64/flat.data \
	--symfs examples/arm64/symfs --prefix examples -d shapes nested_loop

demo:
	@scripts/setup build
	@$(MAKE) --no-print-directory all
	$(BUILD)/hotlens $(DEMO)

test:
	@scripts/setup build test
	@$(MAKE) --no-print-directory run-tests TESTS='--tier=quick tests/e2e'

test-all: test
	@scripts/setup test-all
	npm install --silent --no-package-lock --no-audit --no-fund
	$(PYTEST) -rfEs --tier=rest tests/e2e

everything: $(BUILD)/build.ninja
	meson configure $(BUILD) -Dtests=true $(OPTIONS)
	ninja -C $(BUILD)

run-tests: everything
	meson test -C $(BUILD) --print-errorlogs
	$(PYTEST) $(TESTS)

# Line tables are enough for a sanitizer's report, and the comparisons with perf gain nothing from one.
SANITIZED = $(OPTIONS) -Doptimization=1 -Ddebug=false -Dc_args=-g1

sanitize:
	@scripts/setup build test test-all
	@NEWEST_PERF= $(MAKE) --no-print-directory run-tests BUILD=build-asan \
		OPTIONS='$(SANITIZED) -Db_sanitize=address,undefined' \
		TESTS='tests/e2e -m "damage or not slow"'
	@NEWEST_PERF= $(MAKE) --no-print-directory run-tests BUILD=build-tsan \
		OPTIONS='$(SANITIZED) -Db_sanitize=thread' TESTS='tests/e2e -m threads'

# FUZZ names some of the targets; see docs/limits.md.
fuzz:
	@scripts/setup build test test-all
	@$(MAKE) --no-print-directory everything
	[ -e build-fuzz/build.ninja ] || CC=clang-19 meson setup build-fuzz -Dtests=true \
		-Doptimization=1 -Db_sanitize=address,undefined -Db_lundef=false \
		-Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=undefined'
	ninja -C build-fuzz tests/fuzz/fuzzer
	$(PYTHON) tests/fuzz/seeds.py $(BUILD) build-fuzz
	scripts/fuzz build-fuzz/tests/fuzz/fuzzer build-fuzz $(FUZZ_SECONDS) $(FUZZ)

lint:
	@scripts/setup build test lint
	@$(MAKE) --no-print-directory everything
	scripts/lint $(BUILD)

format:
	git ls-files -co --exclude-standard 'src/*.[ch]' 'tests/*.[ch]' 'bench/*.[ch]' 'tools/*.[ch]' | \
		grep -v '^tests/data/' | xargs clang-format-19 -i

docs: everything
	{ sed '/^## Options$$/,$$d' docs/compatibility.md; $(BUILD)/option_tables; } >$(BUILD)/page.md
	mv $(BUILD)/page.md docs/compatibility.md

bench:
	@scripts/setup build test test-all bench
	@$(MAKE) --no-print-directory everything
	NEWEST_PERF=$${NEWEST_PERF:-$$(scripts/find-newest-perf)} \
		$(PYTHON) bench/run.py --build $(BUILD) $(BENCH)
	$(if $(BENCH),,NEWEST_PERF=$${NEWEST_PERF:-$$(scripts/find-newest-perf)} \
		$(PYTHON) bench/recorder.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/unwinding.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/scaling.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/waiting.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/browser.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/page.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/gate.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/why.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/feedback.py --build $(BUILD))

# A packager (DESTDIR), and whoever has built already, has chosen the libraries.
install:
	@$(if $(DESTDIR)$(wildcard $(BUILD)/build.ninja),,scripts/setup build)
	@$(MAKE) --no-print-directory all
	scripts/install-files $(BUILD) '$(DESTDIR)$(PREFIX)'

uninstall:
	scripts/install-files --remove '$(DESTDIR)$(PREFIX)'

deb:
	@scripts/setup build deb
	@$(MAKE) --no-print-directory all
	scripts/make-deb $(BUILD)

QUICK = -Doptimization=0 -Ddebug=false -Dwerror=true -Dtests=true

test-clang:
	@scripts/setup build test test-all
	CC=clang-19 $(MAKE) --no-print-directory build-clang/build.ninja BUILD=build-clang OPTIONS='$(QUICK)'
	ninja -C build-clang
	meson test -C build-clang --print-errorlogs

build-sysroot/cross.ini: scripts/setup scripts/make-sysroot
	@scripts/setup build test test-all
	scripts/make-sysroot build-sysroot

test-aarch64: build-sysroot/cross.ini
	@$(MAKE) --no-print-directory build-aarch64/build.ninja BUILD=build-aarch64 \
		OPTIONS='$(QUICK) --cross-file build-sysroot/cross.ini'
	ninja -C build-aarch64 hotlens
	meson test -C build-aarch64 --print-errorlogs --timeout-multiplier 10
	qemu-aarch64 -L build-sysroot/root build-aarch64/hotlens $(DEMO) | grep -E '[0-9] .* ldr '

test-install:
	@scripts/setup roots
	OPTIONS='$(OPTIONS)' scripts/check-install $(ROOTS)

clean:
	rm -rf build build-asan build-tsan build-fuzz build-clang build-aarch64 build-sysroot \
		build-clients

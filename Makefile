# A thin front for Meson. `make demo` and `make test` first install what is missing.
PREFIX ?= /usr/local
BUILD ?= build
PYTHON ?= /usr/bin/python3
OPTIONS ?=

.PHONY: all everything demo test run-tests sanitize lint format docs bench install clean

all: $(BUILD)/build.ninja
	@ninja -C $(BUILD) hotlens

$(BUILD)/build.ninja:
	@scripts/setup --check build
	meson setup $(BUILD) $(OPTIONS)

demo:
	@scripts/setup build
	@$(MAKE) --no-print-directory all
	$(BUILD)/hotlens --no-pager annotate --stdio2 --source -i examples/arm64/flat.data \
		--symfs examples/arm64/symfs --prefix examples -d shapes nested_loop

test:
	@scripts/setup build test
	@$(MAKE) --no-print-directory run-tests

everything: $(BUILD)/build.ninja
	meson configure $(BUILD) -Dtests=true $(OPTIONS)
	ninja -C $(BUILD)

run-tests: everything
	meson test -C $(BUILD) --print-errorlogs
	HOTLENS_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -rsR -n auto \
		--reruns 2 --only-rerun AssertionError tests/e2e

sanitize:
	@scripts/setup build test
	@$(MAKE) --no-print-directory run-tests BUILD=build-asan \
		OPTIONS='$(OPTIONS) -Doptimization=1 -Db_sanitize=address,undefined'
	@$(MAKE) --no-print-directory run-tests BUILD=build-tsan \
		OPTIONS='$(OPTIONS) -Doptimization=1 -Db_sanitize=thread'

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
	@scripts/setup build test bench
	@$(MAKE) --no-print-directory everything
	NEWEST_PERF=$${NEWEST_PERF:-$$(scripts/find-newest-perf)} \
		$(PYTHON) bench/run.py --build $(BUILD) $(BENCH)
	$(if $(BENCH),,NEWEST_PERF=$${NEWEST_PERF:-$$(scripts/find-newest-perf)} \
		$(PYTHON) bench/recorder.py --build $(BUILD))
	$(if $(BENCH),,$(PYTHON) bench/browser.py --build $(BUILD))

install: all
	install -D -m 755 $(BUILD)/hotlens '$(DESTDIR)$(PREFIX)/bin/hotlens'

clean:
	rm -rf build build-asan build-tsan

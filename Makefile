# `make` builds into build/bin; `make SANITIZE=1` builds into build/asan/bin with ASan and UBSan.

OUT := $(if $(SANITIZE),build/asan,build)
WORKERS ?= 2
MAKEFLAGS += --no-print-directory
SUBMAKE = $(MAKE) -j$(shell nproc)

.PHONY: all run install uninstall deb test-packages test-containers fleet fleet-stop test fuzz chaos bench lint format schemas clean

all:
	@scripts/install-packages build
	@$(SUBMAKE) -f build.mk OUT=$(OUT) programs

run: all
	@scripts/install-packages run
	@scripts/first-job

# make hands PREFIX and DESTDIR to the script.
install: all
	@$(if $(DESTDIR),,scripts/install-packages run)
	@scripts/install

uninstall:
	@scripts/install --remove

deb: all
	@scripts/install-packages deb
	@scripts/make-deb

fleet: all
	@scripts/install-packages run fleet
	@WORKERS=$(WORKERS) scripts/fleet start

fleet-stop:
	@scripts/fleet stop

test: all fuzz
	@scripts/install-packages run fleet gvisor microvm deb test
	@$(SUBMAKE) -f build.mk OUT=build/asan SANITIZE=1 programs unit-tests
	@$(SUBMAKE) -f build.mk programs probe
	@scripts/test

test-packages: all
	@scripts/install-packages run fleet microvm test
	@MAYFLY_TEST_BIN=$(CURDIR)/build/bin scripts/test tests/packages

test-containers: all
	@scripts/install-packages run fleet microvm test containers
	@$(SUBMAKE) -f build.mk probe
	@MAYFLY_TEST_BIN=$(CURDIR)/build/bin scripts/test tests/containers

fuzz:
	@scripts/install-packages build fuzz
	@$(SUBMAKE) -f tests/fuzz/fuzz.mk build/fuzz/fuzzer
	@scripts/fuzz $(FUZZ_SECONDS)

chaos: all
	@scripts/install-packages run fleet test
	@scripts/chaos $(if $(SEED),--seed $(SEED))

bench: all
	@scripts/install-packages run fleet gvisor microvm bench
	@$(SUBMAKE) -f build.mk build/unit/sandbox_speed_test build/unit/state_speed_test
	@scripts/bench
	@scripts/bench-bounds
	@scripts/bench-costs
	@scripts/bench-wide
	@scripts/bench-network
	@scripts/bench-templates
	@scripts/bench-live
	@scripts/bench-runtimes
	@$(SUBMAKE) -f build.mk probe
	@scripts/bench-neighbours

lint:
	@scripts/install-packages build lint
	@scripts/lint

format:
	@scripts/install-packages lint
	@scripts/format

# The published files that are printed from the field tables.
schemas: all
	$(OUT)/bin/mayfly schema job > schemas/job.schema.json
	$(OUT)/bin/mayfly schema result > schemas/result.schema.json
	$(OUT)/bin/mayfly schema event > schemas/event.schema.json
	$(OUT)/bin/mayfly schema pipeline > schemas/pipeline.schema.json
	$(OUT)/bin/mayfly schema project > schemas/project.schema.json
	$(OUT)/bin/mayfly schema schedule > schemas/schedule.schema.json
	$(OUT)/bin/mayfly schema settings > config/mayfly.example.yaml
	python3 clients/make_types.py $(OUT)/bin/mayfly clients
	$(OUT)/bin/mayfly schema metrics > docs/metrics.md

clean:
	rm -rf build/obj build/bin build/unit build/asan build/fuzz/obj build/fuzz/fuzzer

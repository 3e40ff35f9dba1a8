# Tools are pinned in scripts/tools and installed under .tools when first needed.
TARGET := $(or $(CARGO_TARGET_DIR),target)
CLI := $(TARGET)/debug/backlog-scaler
FUNCTION := $(TARGET)/lambda/backlog-scaler-lambda/bootstrap
DEV := .tools/dev/bin
WITH_SAM := PATH="$(CURDIR)/.tools/sam/bin:$$PATH"
NODE_CLIENTS := bullmq@6.9.0 ioredis@5 pg-boss@12.40.0 graphile-worker@0.17.3 sqs-consumer@14.2.8 @aws-sdk/client-sqs@3.1193.0
TOFU := opentofu=1.11.5 terraform-provider-aws=6.46.0
CARGO_DENY := 0.19.0
CDK_TOOLS := cdk/node_modules/.package-lock.json

export SAM_CLI_TELEMETRY := 0
tools = $(foreach name,$(1),.tools/$(name)/installed)

.PHONY: demo test test-deploy test-cdk construct test-guard test-guard-fleets compare-guard test-install test-terraform lint gauntlet gauntlet-reached ablation drill bench bench-scale bench-databases bench-guard bench-mishaps bench-control bench-rough dist examples tools cli function servers

# Only the simulator and the tests need the project's own crates optimised. The libraries are shared with `make test`.
QUICK := $(foreach crate,core guard,--config profile.dev.package.backlog-scaler-$(crate).opt-level=0) --config profile.dev.incremental=false

# With UNGUARDED=1 the workers run alone, and it fails.
demo: $(call tools,ministack)
	@echo "Building the function and the command line. The first build takes some minutes."
	cargo build --locked $(QUICK)
	.tools/ministack/bin/python scripts/demo.py $(TARGET)/debug $(if $(UNGUARDED),--unguarded)

test: servers $(call tools,sam moto dev node prometheus)
	@echo "Building and running the tests. The first build takes some minutes."
	cargo build --locked
	cargo test --locked

# Unpacks the command line's archive, and deploys what its `stack` writes to the emulator.
test-deploy: PROFILE ?= dev
test-deploy: dist $(call tools,ministack dev)
	$(WITH_SAM) PYTHONPATH=scripts $(DEV)/python tests/deploy_stacks.py dist/*.tar.gz

# It uses the archive that `make dist` or `make test-deploy` left in dist/.
test-cdk: construct $(call tools,ministack dev)
	PYTHONPATH=scripts $(DEV)/python tests/cdk.py dist

test-terraform: cli $(call tools,tofu moto dev)
	PYTHONPATH=scripts $(DEV)/python tests/terraform.py $(CLI)

# SEED=n is the first round's. With UNGUARDED=1 the workers run alone, and it fails.
test-guard: cli $(call tools,ministack dev node)
	$(DEV)/python scripts/guard_rounds.py $(CLI) --rounds $(or $(ROUNDS),300) --seed $(or $(SEED),0) $(if $(UNGUARDED),--unguarded)

# Workers that stop gracefully, under a guard with no queue. With UNGUARDED=1 they run alone, and it fails.
test-guard-fleets: cli servers $(call tools,dev node)
	$(DEV)/python scripts/guard_fleets.py $(CLI) $(if $(UNGUARDED),--unguarded)

# With SEED=n, it replays that one scenario.
compare-guard:
	$(if $(SEED),SEED=$(SEED),SEEDS=20000) cargo test --locked --package backlog-scaler-guard --test comparison -- --nocapture

test-install:
	tests/install.sh $(abspath $(TARGET))

lint: $(call tools,dev deny) $(CDK_TOOLS)
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	.tools/deny/bin/cargo-deny --locked check licenses bans sources
	$(DEV)/cfn-lint template.yaml examples/*/template.yaml
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy --strict --ignore-missing-imports scripts examples
	npm run --silent --prefix cdk lint

# With SEED=n, it replays that one world. With BY_DEFAULT=1, `scale_in` is left out.
GAUNTLET := cargo run --locked --bin gauntlet --
gauntlet:
	$(GAUNTLET) $(if $(SEED),--replay $(SEED),--seeds 100000..102000) $(if $(BY_DEFAULT),--by-default)

# Switches off each mechanism and moves each constant. NAMES picks some, and SEEDS other worlds.
ablation:
	python3 scripts/ablation.py $(if $(SEEDS),--seeds $(SEEDS)) $(NAMES)

# The controller misses two of the gauntlet's goals, so this holds it to what it does reach, with a margin.
gauntlet-reached:
	$(GAUNTLET) --seeds 100000..102000 --percent-lost 20 --worst-cost 12
	$(GAUNTLET) --seeds 100000..102000 --percent-lost 25 --mean-cost 1 --worst-cost 13 --by-default

drill:
	$(if $(SEED),DRILL=$(SEED),DRILLS=5000) cargo test --locked --package backlog-scaler-core --lib drill -- --nocapture

bench: function $(call tools,dev)
	$(DEV)/python scripts/bench_speed.py $(FUNCTION)

bench-scale: function $(call tools,dev)
	$(DEV)/python scripts/bench_scale.py $(FUNCTION)

bench-databases: function cli servers $(call tools,dev node)
	$(DEV)/python scripts/bench_databases.py $(FUNCTION) $(CLI) $(LAYOUTS)

bench-guard: $(call tools,dev)
	cargo build --locked --release --bin backlog-scaler
	$(DEV)/python scripts/bench_guard.py $(TARGET)/release/backlog-scaler

bench-mishaps: cli
	python3 scripts/bench_mishaps.py $(CLI)

bench-rough: cli
	python3 scripts/bench_rough.py $(CLI) $(or $(ROUGH),$(error set ROUGH to a folder of traces; see docs/benchmarks.md))

bench-control: cli
	python3 scripts/bench_control.py $(CLI) $(or $(TRACES),$(error set TRACES to a folder of traces; see docs/benchmarks.md))

ARCHES ?= $(if $(ARM64),arm64,x86_64)
dist: $(call tools,authorities $(if $(ARCHES),sam))
	$(WITH_SAM) ARCHES="$(ARCHES)" PROFILE=$(PROFILE) scripts/dist.sh

construct: $(CDK_TOOLS)
	mkdir -p dist
	cd cdk && npm pack --silent --pack-destination ../dist

examples: cli
	scripts/write_examples.sh $(CLI)

tools: $(call tools,sam)
	@echo 'For sam and cargo lambda: export PATH="$(CURDIR)/.tools/sam/bin:$$PATH"'

cli:
	cargo build --locked

function: $(call tools,sam)
	$(WITH_SAM) cargo lambda build --release --bin backlog-scaler-lambda $(if $(ARM64),--arm64)

servers:
	@scripts/install_servers.sh

$(CDK_TOOLS): cdk/package-lock.json
	npm ci --silent --prefix cdk

.tools/node/installed: Makefile | servers
	npm install --silent --no-save --prefix .tools/node $(NODE_CLIENTS)
	@touch $@

# Debian's package is unpacked, since installing it would start a service. One on the PATH serves too.
.tools/prometheus/installed: Makefile | servers
	mkdir -p $(@D)
ifneq ($(shell command -v prometheus),)
	ln -sf "$$(command -v prometheus)" $(@D)/prometheus
else
	[ "$$(id -u)" != 0 ] || apt-get update -qq
	cd $(@D) && apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb
	ln -sf usr/bin/prometheus $(@D)/prometheus
endif
	@touch $@

.tools/authorities/installed: Makefile
	npm install --silent --no-save --prefix .tools/authorities aws-ssl-profiles@1.1.2
	@touch $@

# OpenTofu looks for providers under its own registry's name, and follows no symbolic link.
.tools/tofu/installed: Makefile
	rm -rf .tools/tofu
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/tofu --channel conda-forge $(TOFU)
	cp -al .tools/tofu/plugins/registry.terraform.io .tools/tofu/plugins/registry.opentofu.org
	@touch $@

# conda-forge has it ready built, which saves some minutes.
.tools/deny/installed: Makefile
ifneq ($(shell command -v micromamba),)
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/deny --channel conda-forge cargo-deny=$(CARGO_DENY)
else
	cargo install --locked --root .tools/deny cargo-deny@$(CARGO_DENY)
endif
	@touch $@

.tools/%/installed: scripts/tools/%.txt
	@echo "Installing $$(grep -v '^#' $< | xargs) into .tools/$*"
	@python3 -m venv .tools/$*
	@.tools/$*/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# docs/testing.md explains these targets.

# The sealed cluster needs root and cgroup v1; kind needs Docker.
PROVIDER ?= $(shell [ "$$(id -u)" = 0 ] && [ -d /sys/fs/cgroup/freezer ] && echo sealed || echo kind)
# Part of the names of the tests to run.
FILTER ?=
# How long test-long is: the simulator's seeds, and the faults of each chaos test.
SEEDS ?= 0..100000
FAULTS ?= 200
# The commit that test-upgrade starts from.
RELEASED ?= 0e915ff
# The arguments of bench-flink.
BENCH ?=
# Tests of clusters and of processes mostly wait, so more run at once than there are cores.
E2E_THREADS ?= 5
PROCESS_THREADS ?= 4
# More targets for `make test` to run while tests wait.
BESIDE ?=
# What tests need first. `make test` does it once for all.
SET_UP ?= tools build

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/riffle
export PATH := $(CACHE)/prometheus/bin:$(PATH):$(CACHE)/seaweedfs/bin:$(CACHE)/k8s-tools/bin:$(CACHE)/azurite/node_modules/.bin:$(CACHE)/cargo-deny/bin
# Every command takes the same flags, so that nothing is compiled twice.
ALL := --workspace --all-features --locked
# Those of e2e come with its tests. The benchmark's are left to clippy.
PROGRAMS := --bin riffle-examples --bin riffle-operator --bin riffle-sql
BIN := $(or $(CARGO_TARGET_DIR),target)/debug
# Suites that keep the cores busy take turns. Side by side they would only run out of patience.
IN_TURN := flock --close $(BIN)/cores.lock
CHART := charts/riffle-operator
DASHBOARDS := charts/dashboards

.PHONY: help test test-local test-units test-processes test-docs test-alerts test-cluster test-project test-long
.PHONY: test-upgrade test-release demo bench bench-flink bench-scheduling bench-operator lint lint-rust lint-promises lint-features
.PHONY: lint-others generate flink-fixtures build tools
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-17s %s\n", $$1, $$2 }' Makefile

test: $(SET_UP) ## Set up and run every test but the long ones
	e2e/steps.sh test-cluster 'test-units test-processes test-alerts' '$(BESIDE) test-docs test-project'

test-local: test-units test-processes test-docs ## Run the tests that need no cluster

test-units: $(SET_UP) ## Run the tests within the crates
	$(IN_TURN) e2e/run-tests.sh '(?!processes$$|cluster$$).*' $(FILTER)
# The operators' tests and the comparison with Flink again, with so little memory that all state spills.
	RIFFLE_TEST_SPILL=1 $(IN_TURN) e2e/run-tests.sh riffle $(or $(FILTER),$(addprefix tests::,enrichment:: flink:: windows:: two_inputs:: event_time:: keyed_state::))

test-processes: $(SET_UP) ## Run the tests that start jobs and servers as processes
	$(IN_TURN) e2e/run-tests.sh processes --test-threads $(PROCESS_THREADS) $(FILTER)

test-docs: ## Compile and run the code in the docs
	cargo test $(ALL) --doc

test-alerts: $(filter tools,$(SET_UP)) ## Test the chart's alert rules
	charts/tests/alerts.sh

test-cluster: $(SET_UP) ## Run the end-to-end tests on a throwaway cluster
	e2e/with-cluster.sh $(PROVIDER) e2e/cluster-tests.sh $(E2E_THREADS) $(FILTER)

test-project: ## Build and run the template outside the checkout, pack the libraries and install the examples
	e2e/project.sh template
	e2e/project.sh packages

test-long: $(SET_UP) ## Run the simulator and the chaos test at length
	RIFFLE_SIM_SEEDS=$(SEEDS) cargo test --locked --profile long --package riffle-runtime --lib every_seed
	RIFFLE_CHAOS_FAULTS=$(FAULTS) e2e/run-tests.sh processes chaos --nocapture --test-threads $(PROCESS_THREADS)

test-upgrade: $(SET_UP) ## Upgrade a throwaway cluster from the released operator and runtime, while its jobs run
	release=$$(e2e/released/build.sh $(RELEASED)) && RIFFLE_E2E_RELEASE=$$release \
		e2e/with-cluster.sh $(PROVIDER) e2e/cluster-tests.sh 1 from_release::

test-release: ## Build each packed library by itself, and install every binary
	e2e/project.sh release

demo: ## Run a job on a throwaway cluster, delete its pods and show what happens; then run one in SQL
	cargo build $(ALL) $(PROGRAMS) --bin test-job --bin large-state
	e2e/with-cluster.sh $(PROVIDER) e2e/demo.sh

bench: bench-flink bench-scheduling bench-operator ## Run every benchmark

bench-flink: ## Run Riffle and Apache Flink on the same work, and print the ratios
	bench/run.sh $(BENCH)

bench-scheduling: build ## Measure the JobMaster at parallelism 1,000 and 10,000
	cargo test $(ALL) --lib scheduling_growth -- --ignored --nocapture

bench-operator: build ## Measure the operator with few and with many jobs, on a throwaway cluster
	e2e/with-cluster.sh $(PROVIDER) $(BIN)/operator-growth

lint: lint-rust lint-promises lint-features lint-others ## Run every check that is no test

lint-rust: $(filter tools,$(SET_UP)) ## Check formatting, clippy, and the dependencies' licences and duplicates
	cargo fmt --all --check
	cargo clippy $(ALL) --all-targets -- -D warnings
	cargo deny --locked check --deny warnings licenses bans sources

lint-promises: $(filter build,$(SET_UP)) ## Check the API's docs, and that nothing is gone which was released
	RUSTDOC=$(CURDIR)/e2e/released/rustdoc-json.sh RUSTDOCFLAGS='-D warnings' cargo doc $(ALL) --lib --no-deps
	$(BIN)/public-surface . $(BIN)/../doc e2e/released

lint-features: ## Check each cargo feature of the runtime by itself
	e2e/features.sh

lint-others: $(DASHBOARDS)/node_modules .ci/javascript/node_modules ## Check scripts, the chart and its dashboards
	shellcheck .ci/run .ci/*/*.sh bench/*.sh e2e/*.sh e2e/*/*.sh charts/tests/*.sh
	.ci/javascript/check.sh
	env helm lint --strict $(CHART) --set metrics.podMonitor.enabled=true,metrics.prometheusRule.enabled=true
	npm --prefix $(DASHBOARDS) run check

generate: $(DASHBOARDS)/node_modules ## Write the files that follow from the Rust types, and the dashboards
	cargo build $(ALL) --bin riffle-crdgen
	$(BIN)/riffle-crdgen
	RIFFLE_GENERATE=1 cargo test $(ALL) --lib the_sql_reference
	npm --prefix $(DASHBOARDS) run generate

flink-fixtures: ## Run Apache Flink and Debezium, and rewrite the results that Riffle's are compared with
	cargo build $(ALL) --bin riffle-examples
	e2e/flink/regenerate.sh $(BIN)/riffle-examples
	e2e/flink/keys.sh
	e2e/flink/sql.sh --all
	e2e/flink/avro.sh
	e2e/debezium/record.sh

# librdkafka's own makefile compiles it with -O2 -g in every profile, which takes four times as long.
build: export GNUMAKEFLAGS := --eval=%.o:CFLAGS+=-Og --eval=%.o:CFLAGS+=-g0
build: ## Compile every test, and the programs that tests run
	mkdir -p $(BIN)
	cargo build $(ALL) $(PROGRAMS) --tests --message-format json-render-diagnostics >$(BIN)/artifacts.json

tools:
	command -v jq >/dev/null || e2e/install.sh debian jq
	command -v cargo-deny >/dev/null || e2e/install.sh conda $(CACHE)/cargo-deny cargo-deny cargo-deny=0.19.0
	command -v weed >/dev/null || e2e/install.sh conda $(CACHE)/seaweedfs weed seaweedfs
# Later versions need a newer Node.js than Debian has.
	e2e/install.sh npm $(CACHE)/azurite azurite 3.35.0
# Debian's server is built without Kubernetes discovery, and conda-forge's package has no promtool.
	e2e/install.sh conda $(CACHE)/prometheus prometheus prometheus=2.34.0
	command -v promtool >/dev/null || e2e/install.sh promtool $(CACHE)/prometheus
# The clients of the REST port: a browser, and Flink's command line.
	command -v chromedriver >/dev/null || e2e/install.sh debian chromium chromium-driver
	command -v java >/dev/null || e2e/install.sh debian default-jre-headless
	command -v pip >/dev/null || e2e/install.sh debian python3-pip
	e2e/flink/install.sh >/dev/null
# Apache Kafka's broker and consumer.
	command -v javac >/dev/null || e2e/install.sh debian default-jdk-headless
	command -v mvn >/dev/null || e2e/install.sh debian maven
	command -v openssl >/dev/null || e2e/install.sh debian openssl
	e2e/kafka/install.sh >/dev/null
	e2e/postgres.sh install

%/node_modules: %/package-lock.json
	npm --prefix $* ci --ignore-scripts --no-audit --no-fund

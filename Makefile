# Tools that the machine lacks are installed below .tools, so no target but the last two needs root.
CARGO := scripts/cargo

.PHONY: example test test-install bench lint test-services

example:
	$(CARGO) run --locked --release -- run examples/daily-sales/daily-sales.yaml

test:
	$(CARGO) test --locked --workspace

test-install:
	scripts/test-install

bench:
	$(CARGO) build --locked --release
	bench/install-peers .tools/peers
	python3 -B bench/compare.py .tools/peers
	python3 -B bench/scale.py .tools/peers
	python3 -B bench/load.py .tools/peers
	python3 -B bench/sql.py .tools/peers

lint: .tools/linters/ready
	scripts/install-packages shellcheck
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --package sousa --test services -- -D warnings
	.tools/linters/bin/ruff check
	.tools/linters/bin/ruff format --check
	.tools/linters/bin/mypy
	shellcheck .ci/run scripts/* bench/install-peers

test-services: .tools/mailpit/ready .tools/mysql/ready .tools/schemathesis/ready
	scripts/install-packages busybox e2fsprogs openssl postgresql python3-jsonschema python3-yaml sqlite3 strace sudo \
		tmux util-linux
	scripts/with-postgres scripts/with-mysql $(CARGO) test --locked --package sousa --test server --test services

.tools/mailpit/ready: Makefile
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/mailpit --channel conda-forge mailpit
	touch $@

.tools/mysql/ready: Makefile
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/mysql --channel conda-forge mysql-server mysql-client
	touch $@

.tools/schemathesis/ready: Makefile
	python3 -m venv .tools/schemathesis
	.tools/schemathesis/bin/pip install --quiet --disable-pip-version-check schemathesis==4.32.5
	touch $@

.tools/linters/ready: Makefile
	python3 -m venv .tools/linters
	.tools/linters/bin/pip install --quiet --disable-pip-version-check mypy==2.5.0 ruff==0.17.8
	touch $@

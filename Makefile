# PG_BIN picks the Postgres to use: the directory that holds its initdb.
.PHONY: demo test test-server test-drivers test-ecosystem test-containers test-regress test-packages packages bench fuzz facts postgres

demo: postgres
	cargo build --locked
	@scripts/demo "$${CARGO_TARGET_DIR:-target}/debug/realtime-guard"

test: postgres
	cargo test --locked

# The part of `test` that depends on the server's version.
SAME_ON_ANY_SERVER = configuration crowds layout monitoring signals status_page check::ignoring \
	check::repository
test-server: postgres
	cargo test --locked --test guard -- $(SAME_ON_ANY_SERVER:%=--skip %::)

# The part of `test-ecosystem` that does.
test-drivers: postgres
	cargo test --locked --test guard -- --ignored ecosystem::clients:: ecosystem::binding::

# Real drivers, PgBouncer, HAProxy, Prometheus, Chromium and nftables, as .ci/install installs them.
# Needs root, for network namespaces.
test-ecosystem: postgres
	cargo test --locked --test guard -- --ignored ecosystem::

# The roll-out guide, in a rootless Docker engine of its own, on stand-in images. Needs root, and
# what .ci/install installs.
test-containers:
	cargo test --locked --test guard -- --ignored containers::

# REGRESS_DIR holds .sql files of PostgreSQL's regression suite.
test-regress: postgres
	cargo test --locked --test guard -- --ignored --nocapture regress::

# The npm packages and the wheel for this machine, in target/packages. Needs npm and maturin.
# PROFILE=dev skips the optimizer.
PROFILE = release
packages:
	rm -rf target/packages
	maturin build --profile $(PROFILE) --target-dir target --compatibility linux --out target/packages
	node packaging/npm/build.js target/packages target/$(PROFILE:dev=debug)/realtime-guard

# Installs those packages and uses them, and runs the GitHub Action's script.
# Needs the Python tools that .ci/install installs.
test-packages: postgres
	$(MAKE) packages PROFILE=dev
	pytest -q packaging/tests

# Needs pgbouncer, haproxy, pgpool2 and iproute2. ONLY=text runs the rows whose names hold that text.
bench: postgres
	cargo bench --locked --bench judge --bench proxy --bench path --bench isolation --bench offline --bench databases --bench scale -- "$(ONLY)"

# Needs cargo-fuzz, a nightly toolchain and libclang.
fuzz:
	scripts/fuzz $(or $(SECONDS),600)

# Merges the Realtime schema of the database at URL into the built-in facts.
# src/database/doctor/facts.rs gives the method, and what FLAGS takes.
facts:
	cargo run --locked -- doctor --database-url "$(URL)" --merge-facts src/policy/realtime/facts.json $(FLAGS)

postgres:
	@scripts/find-postgres --install >/dev/null

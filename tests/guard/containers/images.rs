//! Stand-in images, assembled from this machine's programs under the names that the stack and the
//! Dockerfile use. Postgres, PgBouncer and postgres-meta are the real programs.

use super::engine::{Engine, tools};
use crate::harness::{Postgres, ROOT, Run, read};
use std::{
    fs,
    os::unix::fs::symlink,
    path::PathBuf,
    process::{Command, Stdio},
};
use tempfile::TempDir;

const POSTGRES_BIN: &str = "/usr/lib/postgresql/15/bin";
const PSQL: &str = "/usr/lib/postgresql/15/bin/psql";
/// Alpine's BusyBox has it, and Debian's does not.
const INSTALL: &str = "/usr/bin/install";
const META: &str = "/node_modules/@supabase/postgres-meta";

/// What would only make the images bigger.
const LEFT_OUT: [&str; 7] = [
    "bitcode",
    "*.map",
    "*.d.ts",
    "@biomejs",
    "@dbmate",
    "@supabase/cli-*",
    "playwright-core",
];

pub fn import_all(engine: &Engine, guard: &str) {
    import_base_images(engine, guard);
    import_postgres(engine);
    import_postgres_meta(engine);

    let clients = Files::new().programs(&[PSQL, "/usr/bin/curl", "/usr/bin/openssl"]);
    let idle = [
        "supabase/studio",
        "supabase/edge-runtime",
        "supabase/realtime",
        "postgrest/postgrest",
        // The last release's files run psql in this one.
        "postgres:17-alpine",
    ];
    clients.import(engine, &idle, &[r#"CMD ["idle"]"#]);

    let pooler = Files::new().programs(&[PSQL, "/usr/sbin/pgbouncer"]);
    for (name, command) in [
        ("edoburu/pgbouncer", r#"CMD ["start-pgbouncer"]"#),
        ("supabase/supavisor", r#"CMD ["start-supavisor"]"#),
    ] {
        pooler.import(engine, &[name], &["USER postgres", command]);
    }
}

/// Those that the Dockerfile names: one to build in, and one to run in.
fn import_base_images(engine: &Engine, guard: &str) {
    let dockerfile = read("deploy/Dockerfile");
    let bases: Vec<_> = dockerfile
        .lines()
        .filter_map(|line| line.strip_prefix("FROM ")?.split(' ').next())
        .collect();
    let [builder, runner] = bases[..] else {
        panic!("no stand-ins for {bases:?}");
    };

    let files = Files::new().programs(&[INSTALL]);
    fs::create_dir(files.path("prebuilt")).unwrap();
    let stripped = files.path("prebuilt/realtime-guard");
    let mut strip = Command::new("strip");
    strip.args([guard, "-o"]).arg(stripped).ok();
    files.import(engine, &[builder], &[]);

    let files = Files::new().programs(&[INSTALL]).libraries_of(guard);
    files.import(engine, &[runner], &[]);
}

fn import_postgres(engine: &Engine) {
    let programs = ["postgres", "initdb", "pg_ctl", "pg_isready", "psql"];
    let programs = programs.map(|name| format!("{POSTGRES_BIN}/{name}"));
    let files = Files::new()
        .programs(&programs)
        .with("/usr/lib/postgresql/15/lib")
        .with("/usr/share/postgresql/15")
        .with("/usr/share/zoneinfo/UTC");
    let first_boot = read("tests/fixtures/realtime-schema.sql")
        + &read("tests/fixtures/supabase.sql")
        + &Postgres::sql_past_known_levels();
    fs::write(files.path("first-boot.sql"), first_boot).unwrap();
    let settings = [
        "USER postgres",
        "ENV PGDATA=/tmp/data",
        r#"CMD ["start-postgres"]"#,
    ];
    files.import(engine, &["supabase/postgres"], &settings);
}

fn import_postgres_meta(engine: &Engine) {
    let node = Command::new("node").args(["-p", "process.execPath"]).ok();
    let node = node.trim();
    let files = Files::new().programs(&[node, "/usr/bin/curl"]);
    let modules = format!("{ROOT}/tests/clients/node_modules");
    symlink(modules, files.path("node_modules")).unwrap();
    let command = format!(r#"CMD ["{node}", "{META}/dist/server/server.js"]"#);
    let settings = ["ENV PG_META_PORT=8080", &command];
    files.import(engine, &["supabase/postgres-meta"], &settings);
}

/// The content of an image. Each has BusyBox and the scripts of `stand-ins`.
struct Files {
    /// A symbolic link in it stands for its target.
    root: TempDir,
}

impl Files {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let script = r#"mkdir -p bin etc usr/local var/log var/run/postgresql tmp
            chmod 755 .
            chmod 1777 var/run/postgresql tmp
            cp "$1/engine/bin/busybox" bin/
            for applet in $(bin/busybox --list); do [ -e "bin/$applet" ] || ln bin/busybox "bin/$applet"; done
            cp -R "$2/tests/fixtures/containers/stand-ins" usr/local/bin
            printf '%s\n' root:x:0:0::/:/bin/sh postgres:x:70:70::/tmp:/bin/sh >etc/passwd"#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", script, "sh", &tools(), ROOT]);
        shell.current_dir(&root).ok();
        Self { root }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Adds a file or directory of this machine, at the same path.
    fn with(self, path: &str) -> Self {
        let link = self.path(path.trim_start_matches('/'));
        if !link.exists() {
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(path, link).unwrap();
        }
        self
    }

    fn libraries_of(self, program: &str) -> Self {
        let listing = Command::new("ldd").arg(program).ok();
        let paths = listing.split_whitespace().filter(|it| it.starts_with('/'));
        paths.fold(self, Self::with)
    }

    fn programs(self, paths: &[impl AsRef<str>]) -> Self {
        let paths = paths.iter().map(AsRef::as_ref);
        paths.fold(self, |files, path| files.with(path).libraries_of(path))
    }

    /// `settings` are lines of a Dockerfile.
    fn import(&self, engine: &Engine, names: &[&str], settings: &[&str]) {
        let mut tar = Command::new("tar")
            .args(["--create", "--dereference"])
            .args(LEFT_OUT.map(|pattern| format!("--exclude={pattern}")))
            .current_dir(&self.root)
            .arg(".")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let script = format!(
            r#"image=$(docker import "$@" -)
            for name in {}; do docker tag "$image" "$name"; done"#,
            names.join(" ")
        );
        let path = format!("ENV PATH=/usr/local/bin:{POSTGRES_BIN}:/usr/bin:/usr/sbin:/bin");
        let imported = engine
            .shell("/", &script)
            .args(["sh", "--change", &path])
            .args(settings.iter().flat_map(|setting| ["--change", setting]))
            .stdin(tar.stdout.take().unwrap())
            .output()
            .unwrap();
        assert!(imported.status.success(), "{names:?}: {imported:?}");
        assert!(tar.wait().unwrap().success(), "{names:?}");
    }
}

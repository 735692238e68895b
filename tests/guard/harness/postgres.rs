//! A throw-away Postgres server whose database `work` holds a fixture.

use super::{Certificates, Client, Process, ROOT, Run, free_port, read};
use rustix::process::{Signal, geteuid};
use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};
use tempfile::TempDir;

/// Of the superusers `scram`, `md5` and `password`, who log in by those methods. Others are
/// trusted.
pub const PASSWORD: &str = "secret";

const HBA: &str = "local all all trust
host all scram all scram-sha-256
host all md5 all md5
host all password all password
hostssl all plain_only all reject
hostnossl all tls_only all reject
host all all all trust
host replication all all trust
";

const SETTINGS: &str = "listen_addresses = '127.0.0.1'
fsync = off
autovacuum = off
jit = off
wal_level = logical
shared_buffers = 32MB
max_prepared_transactions = 5
";

const INITDB_OPTIONS: [&str; 4] = ["--encoding=UTF8", "--locale=C", "--auth=trust", "--no-sync"];

static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
    Command::new("bash")
        .arg(format!("{ROOT}/scripts/find-postgres"))
        .ok()
        .trim()
        .into()
});

/// Postgres refuses to run as root.
fn owner() -> Option<u32> {
    geteuid().is_root().then_some(65534)
}

pub struct Postgres {
    pub process: Process,
    pub port: u16,
    pub directory: TempDir,
    /// The superuser that `client`, `fingerprint` and `cases::run` log in as: at first, the
    /// bootstrap superuser.
    pub login: &'static str,
}

fn server_program(name: &str, directory: &Path) -> Command {
    let mut command = Command::new(BIN.join(name));
    command
        .current_dir(directory)
        .arg("-D")
        .arg(directory.join("data"));
    if let Some(id) = owner() {
        command.uid(id).gid(id);
    }
    command
}

/// What a server starts out with.
struct Fixture {
    /// The bootstrap superuser.
    superuser: &'static str,
    cluster: LazyLock<PathBuf>,
    files: &'static [&'static str],
}

static PLAIN: Fixture = Fixture {
    superuser: "postgres",
    cluster: LazyLock::new(|| empty_cluster(PLAIN.superuser)),
    files: &["realtime-schema.sql"],
};

static SUPABASE: Fixture = Fixture {
    superuser: "supabase_admin",
    cluster: LazyLock::new(|| empty_cluster(SUPABASE.superuser)),
    files: &["realtime-schema.sql", "supabase.sql"],
};

/// A directory whose `data` is fresh from initdb. Copying it is far quicker than running initdb, so
/// it is kept in Cargo's target directory, one for each build of Postgres and each user.
fn empty_cluster(superuser: &str) -> PathBuf {
    let built = BIN.join("postgres").metadata().unwrap().modified().unwrap();
    let mut key = DefaultHasher::new();
    (&*BIN, built, INITDB_OPTIONS, superuser, geteuid().as_raw()).hash(&mut key);
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let cluster = cache.join(format!("initdb-{:x}", key.finish()));
    if !cluster.exists() {
        // The server's user may have no way into the target directory, so initdb runs elsewhere.
        let fresh = server_directory();
        server_program("initdb", fresh.path())
            .args(INITDB_OPTIONS)
            .args(["--username", superuser])
            .ok();
        fs::create_dir_all(cache).unwrap();
        let staged = tempfile::tempdir_in(cache).unwrap();
        copy_cluster(fresh.path(), staged.path());
        // The rename fails if another run got there first, whose copy is as good.
        let renamed = fs::rename(&staged, &cluster);
        assert!(cluster.exists(), "{renamed:?}");
    }
    cluster
}

fn server_directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    chown(&directory, owner(), owner()).unwrap();
    directory
}

/// Keeps owners and modes, which Postgres checks.
fn copy_cluster(from: &Path, to: &Path) {
    Command::new("cp")
        .arg("-Rp")
        .arg(from.join("data"))
        .arg(to)
        .ok();
}

fn launch(directory: &Path) -> Process {
    let mut process = Process::stopped_by(&mut server_program("postgres", directory), Signal::QUIT);
    process.wait_for_log("ready to accept");
    process
}

impl Postgres {
    pub fn start() -> Self {
        Self::with("", None)
    }

    pub fn with(settings: &str, tls: Option<&Certificates>) -> Self {
        Self::holding(&PLAIN, settings, tls)
    }

    /// The same objects under self-hosted Supabase's roles, where `postgres` is no superuser.
    pub fn supabase() -> Self {
        Self::holding(&SUPABASE, "", None)
    }

    /// As `supabase`, but healthy to `doctor`, which takes the sketch for a later release.
    pub fn past_known_levels() -> Self {
        let postgres = Postgres::supabase();
        postgres.client().run(Self::sql_past_known_levels());
        postgres
    }

    pub fn sql_past_known_levels() -> String {
        let facts: serde_json::Value =
            serde_json::from_str(&read("src/policy/realtime/facts.json")).unwrap();
        format!(
            "insert into realtime.schema_migrations
            select unnest(array{}), now() on conflict do nothing; {}",
            facts["levels"],
            read("tests/fixtures/past-known-levels.sql")
        )
    }

    fn holding(fixture: &Fixture, settings: &str, tls: Option<&Certificates>) -> Self {
        let directory = server_directory();
        let port = free_port();
        copy_cluster(&fixture.cluster, directory.path());
        let write = |name: &str, content: &[u8]| {
            let path = directory.path().join("data").join(name);
            fs::write(&path, content).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600))
                .and_then(|()| chown(&path, owner(), owner()))
                .unwrap();
        };
        if let Some(tls) = tls {
            write("server.crt", &fs::read(&tls.cert).unwrap());
            write("server.key", &fs::read(&tls.key).unwrap());
        }
        write("pg_hba.conf", HBA.as_bytes());
        let sockets = directory.path().display();
        let ssl = tls.is_some();
        let configuration = format!(
            "{SETTINGS}\
             port = {port}\n\
             ssl = {ssl}\n\
             unix_socket_directories = '{sockets}'\n\
             {settings}"
        );
        write("postgresql.conf", configuration.as_bytes());

        let postgres = Self {
            process: launch(directory.path()),
            port,
            directory,
            login: fixture.superuser,
        };
        let mut admin = Client::connect_to(port, fixture.superuser, "postgres");
        admin.run(format!(
            "create user scram superuser password '{PASSWORD}';
             create user password superuser password '{PASSWORD}';
             set password_encryption = md5;
             create user md5 superuser password '{PASSWORD}'"
        ));
        admin.run("create database work");
        for file in fixture.files {
            postgres
                .client()
                .run(read(&format!("tests/fixtures/{file}")));
        }
        postgres
    }

    /// Ends the server as a crash would: with no checkpoint and no goodbye.
    pub fn crash(&mut self) {
        self.process.signal(Signal::QUIT);
        self.process.wait();
    }

    pub fn restart(&mut self) {
        self.process = launch(self.directory.path());
    }

    /// Replaces the content of files in the data directory, and waits until they are in force.
    pub fn reload(&self, files: &[(&str, &[u8])]) {
        for (name, content) in files {
            fs::write(self.directory.path().join("data").join(name), content).unwrap();
        }
        // The postmaster logs this, and accepts no connection until it has read them all.
        let reloads = || self.process.log().matches("received SIGHUP").count();
        let before = reloads();
        self.process.signal(Signal::HUP);
        super::eventually("Postgres has reloaded", || reloads() > before);
    }

    /// A direct connection.
    pub fn client(&self) -> Client {
        Client::connect_to(self.port, self.login, "work")
    }

    /// Makes databases like `work`, which nobody may be connected to.
    pub fn copy_work(&self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut admin = Client::connect_to(self.port, self.login, "postgres");
        for name in names {
            let name = name.as_ref().replace('"', "\"\"");
            admin.run(format!(
                "create database \"{name}\" template work strategy file_copy"
            ));
        }
    }

    /// An error, which a damaged schema gives, is a fingerprint too.
    pub fn fingerprint(&self) -> String {
        let reply = self.client().query(format!(
            "reset role; set search_path = public; {}",
            read("tests/fixtures/fingerprint.sql")
        ));
        reply.rows().pop().unwrap_or_else(|| reply.message())
    }

    /// One of Postgres's client programs, set to connect to database `work` on this port.
    pub fn program(name: &str, port: u16) -> Command {
        let mut command = Command::new(BIN.join(name));
        command
            .envs([
                ("PGHOST", "127.0.0.1"),
                ("PGUSER", "postgres"),
                ("PGDATABASE", "work"),
                ("PGPASSWORD", PASSWORD),
            ])
            .env("PGPORT", port.to_string());
        if name == "psql" {
            command.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-v", "VERBOSITY=verbose"]);
        }
        command
    }

    pub fn dump(port: u16) -> String {
        Self::dump_as(port, PLAIN.superuser)
    }

    /// A plain dump, without the lines that differ from one run to the next.
    pub fn dump_as(port: u16, login: &str) -> String {
        Self::program("pg_dump", port)
            .env("PGUSER", login)
            .ok()
            .lines()
            .filter(|line| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict"))
            .map(|line| format!("{line}\n"))
            .collect()
    }
}

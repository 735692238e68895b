//! The triggers that `realtime-guard backstop` installs, on a database with Supabase's roles.

mod cases;
mod commands;
mod databases;
mod defence;
mod installing;
mod scripts;
mod server_log;
mod settings;
mod status;
mod traffic;

use crate::harness::{Client, Postgres, ROOT, Run, guard_command};

/// Realtime's login, which the backstop exempts.
const REALTIME: &str = "supabase_admin";
/// A superuser that it does not exempt.
const AGENT: &str = "agent";

const HOMES: [Home; 2] = [OWN_SCHEMA, EXTENSIONS];
const OWN_SCHEMA: Home = Home {
    schema: "realtime_guard",
    prefix: "realtime_guard.",
};
const EXTENSIONS: Home = Home {
    schema: "extensions",
    prefix: "extensions.realtime_guard_",
};

/// Where the backstop is installed.
#[derive(Clone, Copy, Debug)]
struct Home {
    schema: &'static str,
    /// Of the qualified name of each of its objects.
    prefix: &'static str,
}

impl Home {
    fn install(self, postgres: &Postgres, more: &[&str]) {
        let arguments = ["--exempt-role", REALTIME, "--schema", self.schema];
        apply(postgres, &[&arguments, more].concat());
    }

    /// A server whose `login` is bound by the backstop.
    fn start(self) -> Postgres {
        let postgres = supabase();
        self.install(&postgres, &[]);
        postgres
    }

    /// An expression over the columns of `status()`.
    fn status(self, client: &mut Client, expression: &str) -> String {
        client.value(&format!("select {expression} from {}status()", self.prefix))
    }
}

fn script(arguments: &[&str]) -> String {
    let mut command = guard_command();
    command
        .current_dir(ROOT)
        .arg("backstop")
        .args(arguments)
        .ok()
}

fn psql(postgres: &Postgres) -> std::process::Command {
    let mut psql = Postgres::program("psql", postgres.port);
    psql.env("PGUSER", postgres.login);
    psql
}

pub fn apply(postgres: &Postgres, arguments: &[&str]) {
    psql(postgres).ok_with(script(arguments).as_bytes());
}

fn apply_command(postgres: &Postgres, arguments: &[&str]) -> std::process::Command {
    let url = format!("postgres://{REALTIME}@127.0.0.1:{}/work", postgres.port);
    let mut command = guard_command();
    command
        .current_dir(ROOT)
        .args(["backstop", "--apply", "--database-url", &url])
        .args(arguments);
    command
}

fn supabase() -> Postgres {
    let mut postgres = Postgres::supabase();
    postgres
        .client()
        .run(format!("create user {AGENT} superuser"));
    postgres.login = AGENT;
    postgres
}

fn realtime(port: u16) -> Client {
    Client::connect_to(port, REALTIME, "work")
}

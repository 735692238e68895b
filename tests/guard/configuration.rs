//! Flags, environment and the file.

use crate::{
    harness::{Client, Guard, Postgres, Process, Run, free_port, guard_command, read, stack},
    refusal::FORBIDDEN,
};
use std::fs;

/// The first line that `serve` logs or prints with this file.
fn first_line(config: &[u8], environment: &[(&str, &str)], flags: &[&str]) -> String {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("guard.toml"), config).unwrap();
    let mut process = Process::spawn(
        guard_command()
            .current_dir(&directory)
            .envs(environment.iter().copied())
            .args([
                "serve",
                "--config",
                "guard.toml",
                "--listen",
                "127.0.0.1:0",
                "--admin-listen",
                "127.0.0.1:0",
            ])
            .args(flags),
    );
    process.wait_for_log("\n");
    process.log().lines().next().unwrap().to_owned()
}

#[test]
fn flags_override_the_environment_which_overrides_the_file() {
    let file = b"upstream = '127.0.0.1:1'\nmode = 'audit'";
    let environment = [("REALTIME_GUARD_UPSTREAM", "127.0.0.1:2")];
    assert!(first_line(file, &[], &[]).ends_with("upstream=127.0.0.1:1"));
    assert!(first_line(file, &environment, &[]).ends_with("upstream=127.0.0.1:2"));
    let line = first_line(file, &environment, &["--upstream", "127.0.0.1:3"]);
    assert!(
        line.ends_with("upstream=127.0.0.1:3")
            && line.contains("protecting realtime in audit mode listen=127.0.0.1:"),
        "{line}"
    );
}

#[test]
fn overriding_another_value_of_the_files_is_warned_of_at_start_up_and_on_reload() {
    let postgres = Postgres::start();
    let mut command = guard_command();
    command.env("REALTIME_GUARD_MODE", "AUDIT");
    command.env("REALTIME_GUARD_AUTH_TIMEOUT", "1m");
    let upstream = format!("127.0.0.1:{}", postgres.port);
    let file = "mode = 'audit'\nauth_timeout = '60s'\nlisten = '127.0.0.1:1'";
    let mut guard = Guard::launch(command, &upstream, file);
    guard.process.wait_for_log(
        r#"WARN --listen overrides the config file: listen is "127.0.0.1:0", not "127.0.0.1:1""#,
    );

    guard.reload("mode = 'enforce'\nauth_timeout = 60");
    let log = guard.process.log();
    let warning =
        r#"WARN REALTIME_GUARD_MODE overrides the config file: mode is "AUDIT", not "enforce""#;
    assert!(log.contains(warning), "{log}");
    assert_eq!(log.matches("overrides").count(), 2, "{log}");
    guard.client().run("drop table realtime.subscription");
}

#[test]
fn a_bad_file_stops_start_up_with_file_line_and_cause() {
    for (config, expected) in [
        ("\nlisen = 1", "guard.toml:2: unknown field `lisen`"),
        (
            "mode = 'block'",
            "guard.toml:1: expected one of enforce, audit",
        ),
        (
            "\n\nupstream = 'postgres://db'",
            "guard.toml:3: expected host:port",
        ),
        (
            "allow_from = [\n'10.0.0.0/8',\n'10.0.0/8']",
            "guard.toml:3: expected an address or a network",
        ),
        ("max_statement_size = '0'", "guard.toml:1: expected a size"),
        ("auth_timeout = true", "guard.toml:1: expected a time"),
        ("threads = [1]", "guard.toml:1: invalid type: array"),
        (
            "[schemas.\"caf\u{fffd}\"]",
            "guard.toml:1: this name is not UTF-8",
        ),
        ("m\0o\0d\0e\0", "holds NUL bytes"),
        ("tls_cert = 'guard.pem'", "must be set together"),
        (
            "[schemas.auth]\nallow = { users = ['drop'] }",
            "guard.toml:2: unknown variant `drop`",
        ),
        ("[schemas.auth\n", "guard.toml:1: "),
        ("tls_required = true", "needs tls_cert"),
        (
            "tls_cert = 'guard.toml'\ntls_key = 'guard.toml'",
            "found no certificate",
        ),
        ("upstream_sslmode = 'verify-full'", "need upstream_ca"),
        (
            "audit_log = 'missing/audit.jsonl'",
            "cannot open the audit log",
        ),
    ] {
        let line = first_line(config.as_bytes(), &[], &[]);
        assert!(
            line.starts_with("error: ") && line.contains(expected),
            "{line}"
        );
    }
}

#[test]
fn every_command_warns_of_a_policy_that_cannot_mean_what_it_says() {
    let warning = r#"[schemas."public.audit_log"] protects nothing"#;
    let mut guard = Guard::start(1, "[schemas.'public.audit_log']");
    guard.process.wait_for_log(warning);
    for arguments in [&["check", "-"][..], &["backstop", "--exempt-role", "r"]] {
        let mut command = guard_command();
        let config = guard.directory.path().join("guard.toml");
        let output = command
            .args(arguments)
            .arg("--config")
            .arg(config)
            .feed(b"");
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.success() && errors.contains(warning),
            "{errors}"
        );
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    for saved in crate::check::as_people_save("# café\n\nmode = 'audit'\n") {
        assert!(
            first_line(&saved, &[], &[]).contains("audit mode"),
            "{saved:?}"
        );
    }
}

#[test]
fn the_example_loads_and_shows_the_default_policy_and_every_flag() {
    let example = read("config/realtime-guard.toml");
    let uncommented: String = example
        .lines()
        .skip(3)
        .map(|line| format!("{}\n", line.strip_prefix("# ").unwrap_or(line)))
        .collect();
    let mode = tempfile::NamedTempFile::new().unwrap();
    fs::write(&mode, "enforce").unwrap();
    let mode_file = format!("mode_file = '{}'", mode.path().display());
    let guard = Guard::start(1, &uncommented.replace(r#"mode_file = "mode""#, &mode_file));
    let backstop = || {
        let mut command = guard_command();
        command.args(["backstop", "--exempt-role", "r"]);
        command
    };
    assert_eq!(
        backstop()
            .arg("--config")
            .arg(guard.directory.path().join("guard.toml"))
            .ok(),
        backstop()
            .args(["--config=/dev/null", "--mode=enforce"])
            .ok()
    );

    let help = guard_command().args(["serve", "--help"]).ok();
    let manual = read("docs/configuration.md");
    let keys: Vec<String> = help
        .split("[env: REALTIME_GUARD_")
        .skip(2)
        .map(|rest| rest.split(['=', ']']).next().unwrap().to_lowercase())
        .filter(|key| key != "config")
        .collect();
    assert!(keys.len() > 20);
    for key in keys {
        assert!(
            example.contains(&format!("# {key} = ")) && manual.contains(&format!("`{key}`")),
            "{key}"
        );
    }
}

#[test]
fn every_address_in_listen_is_guarded_and_one_given_twice_counts_once() {
    let postgres = Postgres::start();
    let directory = tempfile::tempdir().unwrap();
    let ports = [free_port(), free_port()];
    let [one, other] = ports.map(|port| format!("127.0.0.1:{port}"));
    let list = format!("{one}, {other},{one}");
    for (file, variable) in [
        (format!("listen = ['{one}', '{other}', '{one}']"), None),
        (format!("listen = '{list}'"), None),
        (String::new(), Some(("REALTIME_GUARD_LISTEN", &list))),
    ] {
        fs::write(directory.path().join("guard.toml"), file).unwrap();
        let mut guard = Process::spawn(
            guard_command()
                .current_dir(&directory)
                .envs(variable)
                .args(["serve", "--config=guard.toml", "--admin-listen=127.0.0.1:0"])
                .arg(format!("--upstream=127.0.0.1:{}", postgres.port)),
        );
        guard.wait_for_log("upstream=");
        for port in ports {
            Client::connect(port).refused(FORBIDDEN);
        }
    }
}

#[test]
fn a_setting_of_the_watch_gets_a_warning_while_there_is_no_watch() {
    let (_postgres, mut guard) = stack("require_backstop = true\ndatabases = 'p_*'");
    for key in ["databases", "require_backstop"] {
        let warning = format!("{key} has no effect without database_url");
        guard.process.wait_for_log(&warning);
    }
}

//! `deploy/supabase/install`, judged by what Compose makes of the files that it leaves.

use super::compose::{ComposeStack, WITH_PGBOUNCER, services};
use crate::harness::{Run, read};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

pub const GUARD: &str = "realtime-guard:6433";
const OVERLAY: &str = "docker-compose.realtime-guard.yml";
const CONFIG: &str = "realtime-guard/realtime-guard.toml";
const OWN_SERVICE: &str = "services:\n  mine:\n    image: mine\n";

pub fn variable<'a>(services: &'a Value, service: &str, name: &str) -> &'a str {
    services[service]["environment"][name]
        .as_str()
        .unwrap_or_else(|| panic!("{service} has no {name}"))
}

/// The host and port at which a service looks for Postgres.
pub fn address(services: &Value, service: &str) -> String {
    let pair = |host: &str, port: &str| {
        let [host, port] = [host, port].map(|name| variable(services, service, name));
        format!("{host}:{port}")
    };
    let in_url = |name: &str| {
        let (_, rest) = variable(services, service, name).rsplit_once('@').unwrap();
        rest.split('/').next().unwrap().to_owned()
    };
    match service {
        "studio" => pair("POSTGRES_HOST", "POSTGRES_PORT"),
        "meta" => pair("PG_META_DB_HOST", "PG_META_DB_PORT"),
        "functions" => in_url("SUPABASE_DB_URL"),
        "supavisor" => in_url("DATABASE_URL"),
        _ => pair("DB_HOST", "DB_PORT"),
    }
}

#[track_caller]
fn assert_guarded(services: &Value) {
    for (service, expected) in [
        ("studio", "realtime-guard:5432"),
        ("meta", GUARD),
        ("functions", GUARD),
        ("pgbouncer", GUARD),
    ] {
        if services.get(service).is_some() {
            assert_eq!(address(services, service), expected, "{service}");
        }
    }
    if services.get("supavisor").is_some() {
        assert_eq!(address(services, "supavisor"), "db:5432");
        assert!(services.get("realtime-guard-supavisor").is_some());
    }
    assert_eq!(address(services, "realtime"), "db:5432");
    assert_eq!(
        variable(services, "realtime-guard", "REALTIME_GUARD_UPSTREAM"),
        "db:5432"
    );
}

#[track_caller]
fn assert_mode(services: &Value, mode: &str) {
    let job = "realtime-guard-backstop";
    assert_eq!(variable(services, job, "REALTIME_GUARD_MODE"), mode);
}

fn files(directory: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path));
            found.insert(path, String::new());
        } else {
            let content = fs::read(&path).unwrap().escape_ascii().to_string();
            found.insert(path, content);
        }
    }
    found
}

/// Standard error, of a command that must succeed.
#[track_caller]
pub fn warnings(command: &mut Command) -> String {
    let output = command.feed(b"");
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    stderr
}

pub fn append(stack: &ComposeStack, name: &str, text: &str) {
    stack.write(name, stack.read(name) + text);
}

/// Installs twice and removes. Returns the services as they were with the guard.
#[track_caller]
pub fn round_trip(stack: &ComposeStack) -> Value {
    let before = files(stack.directory.path());
    assert_eq!(warnings(&mut stack.installer()), "");
    let services = stack.services();
    assert_guarded(&services);
    let installed = files(stack.directory.path());
    stack.installer().ok();
    assert_eq!(files(stack.directory.path()), installed);
    stack.installer().arg("--remove").ok();
    assert_eq!(files(stack.directory.path()), before);
    services
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_guard_joins_just_the_files_that_compose_read_before() {
    let listed = "COMPOSE_FILE=docker-compose.yml:docker-compose.override.yml\n";
    for variables in [
        "",
        "COMPOSE_FILE=docker-compose.yml\n",
        listed,
        WITH_PGBOUNCER,
    ] {
        for has_override in [true, false] {
            if variables == listed && !has_override {
                continue;
            }
            let stack = ComposeStack::new(variables);
            if has_override {
                stack.write("docker-compose.override.yml", OWN_SERVICE);
            }
            let before = stack.services();
            let after = round_trip(&stack);
            assert_mode(&after, "audit");
            for service in ["mine", "db", "rest"] {
                assert_eq!(after[service], before[service], "{variables}");
            }
            for pooler in ["supavisor", "pgbouncer"] {
                assert_eq!(after[pooler]["ports"], before[pooler]["ports"]);
            }
        }
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn default_file_names_are_chosen_as_compose_chooses_them() {
    let stack = ComposeStack::new("");
    let main = stack.read("docker-compose.yml");
    let names = [
        ["compose.yaml", "compose.override.yml"],
        ["compose.yml", "compose.override.yaml"],
        ["docker-compose.yml", "docker-compose.override.yml"],
        ["docker-compose.yaml", "docker-compose.override.yaml"],
    ];
    for [name, override_name] in names {
        let service = format!("\nservices:\n  main:\n    image: {name}\n");
        stack.write(name, main.replace("\nservices:\n", &service));
        stack.write(
            override_name,
            format!("services:\n  mine:\n    image: {override_name}\n"),
        );
    }
    for pair in names {
        let before = stack.services();
        stack.installer().ok();
        let after = stack.services();
        assert_guarded(&after);
        assert_eq!(after["main"], before["main"]);
        assert_eq!(after["mine"], before["mine"]);
        stack.installer().arg("--remove").ok();
        for name in pair {
            fs::remove_file(stack.path(name)).unwrap();
        }
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn env_is_read_and_restored_however_it_was_saved() {
    let plain = ComposeStack::new("").read(".env");
    let both = "docker-compose.yml:docker-compose.pgbouncer.yml";
    let by_comma = both.replace(':', ",");
    for content in [
        format!("{plain}COMPOSE_FILE={both}\n").replace('\n', "\r\n"),
        format!("\u{feff}COMPOSE_FILE={both}\n{plain}\n\n"),
        format!("{plain}export COMPOSE_FILE=\"{both}\" # ours\n"),
        format!("{plain}  COMPOSE_FILE = '{both}'\n# COMPOSE_FILE=gone.yml\n"),
        format!("COMPOSE_FILE=gone.yml\n{plain}COMPOSE_FILE={both}\nNOTE='café\n\\ $x'\n"),
        format!("{plain}COMPOSE_FILE={by_comma}\nCOMPOSE_PATH_SEPARATOR=,\n"),
    ] {
        let stack = ComposeStack::new("");
        stack.write(".env", &content);
        assert_eq!(
            address(&round_trip(&stack), "pgbouncer"),
            GUARD,
            "{content}"
        );
    }
    let stack = ComposeStack::new("COMPOSE_PATH_SEPARATOR=';'\n");
    stack.write("docker-compose.override.yml", OWN_SERVICE);
    assert_eq!(round_trip(&stack)["mine"]["image"], "mine");
}

#[test]
#[ignore = "make test-ecosystem"]
fn env_keeps_its_link_and_its_permissions() {
    let stack = ComposeStack::new("");
    let [link, target] = [".env", "secrets"].map(|name| stack.path(name));
    fs::rename(&link, &target).unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("secrets", &link).unwrap();
    round_trip(&stack);
    assert!(link.is_symlink());
    assert_eq!(
        target.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_stack_that_cannot_be_guarded_is_left_alone_with_the_cause() {
    let plain = ComposeStack::new("").read(".env");
    let utf16 = format!("\u{feff}{plain}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let with = |line: &str| format!("{plain}{line}\n").into_bytes();
    for (name, content, cause) in [
        (".env", utf16.clone(), "UTF-16"),
        ("docker-compose.yml", utf16, "UTF-16"),
        (".env", with("POSTGRES_PORT="), "POSTGRES_PORT"),
        (".env", with("POSTGRES_PASSWORD="), "POSTGRES_PASSWORD"),
        (
            "docker-compose.yml",
            format!("include: [{OVERLAY}]").into(),
            "Delete those lines",
        ),
        (".env", with("COMPOSE_FILE=gone.yml"), "gone.yml"),
        (".env", with("GUARD_MODE=on"), "audit or enforce"),
        (
            ".env",
            with("POSTGRES_HOST=realtime-guard"),
            "Postgres itself",
        ),
        (".env", with("COMPOSE_FILE=below/compose.yml"), "first file"),
        ("docker-compose.yml", OWN_SERVICE.into(), "no Studio"),
    ] {
        let stack = ComposeStack::new("");
        fs::create_dir(stack.path("below")).unwrap();
        stack.write("below/compose.yml", stack.read("docker-compose.yml"));
        stack.write(name, content);
        let before = files(stack.directory.path());
        let error = stack.installer().fails();
        assert!(error.contains(cause), "{cause} in {error}");
        assert_eq!(files(stack.directory.path()), before);
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn one_variable_switches_both_layers_and_a_second_run_keeps_it() {
    for enforcing in ["GUARD_MODE=enforce\n", ""] {
        let stack = ComposeStack::new("");
        stack.installer().ok();
        let auditing = stack.services();
        stack.edit(".env", "GUARD_MODE=audit\n", enforcing);
        stack.write("docker-compose.override.yml", OWN_SERVICE);
        assert!(stack.installer().ok().contains("in enforce mode"));
        let services = stack.services();
        assert_mode(&services, "enforce");
        assert_eq!(services["realtime-guard"], auditing["realtime-guard"]);
        assert_eq!(services["mine"]["image"], "mine");
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn removal_keeps_what_the_operator_wrote_since() {
    let stack = ComposeStack::new("LAST=unended");
    let before = stack.read(".env");
    stack.installer().ok();
    stack.edit(".env", "=secret", "=changed");
    append(&stack, ".env", "LATER=1\n");
    append(&stack, CONFIG, "allow_grant_usage = true\n");
    let config = stack.read(CONFIG);
    stack.installer().ok();
    append(&stack, OVERLAY, "# my note\n");

    assert!(warnings(stack.installer().arg("--remove")).contains("edits of yours"));
    assert_eq!(
        stack.read(".env"),
        before.replace("=secret", "=changed") + "\nLATER=1\n"
    );
    assert_eq!(stack.read(CONFIG), config);
    assert!(
        files(stack.directory.path())
            .values()
            .any(|text| text.contains("# my note"))
    );
    assert_eq!(address(&stack.services(), "studio"), "db:5432");
}

#[test]
#[ignore = "make test-ecosystem"]
fn removal_changes_nothing_while_the_stack_needs_the_guard_to_be_valid() {
    for service in [
        "realtime-guard: {mem_limit: 1g}",
        "realtime-guard-backstop: {mem_limit: 1g}",
        "rest: {depends_on: [realtime-guard]}",
    ] {
        let stack = ComposeStack::new("");
        let name = "docker-compose.override.yml";
        stack.write(name, format!("services: {{{service}}}"));
        stack.installer().ok();
        let before = files(stack.directory.path());
        let error = stack.installer().arg("--remove").fails();
        assert!(error.contains(&format!("{name} says of")), "{error}");
        assert_eq!(files(stack.directory.path()), before);

        stack.edit(name, service, "");
        stack.installer().arg("--remove").ok();
        assert_eq!(address(&stack.services(), "studio"), "db:5432");
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_later_compose_file_line_is_extended_by_the_next_run() {
    let stack = ComposeStack::new("");
    let before = stack.read(".env");
    stack.installer().ok();
    append(&stack, ".env", WITH_PGBOUNCER);
    stack.installer().ok();
    assert_eq!(address(&stack.services(), "pgbouncer"), GUARD);
    stack.installer().arg("--remove").ok();
    assert_eq!(stack.read(".env"), before + WITH_PGBOUNCER);
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_guard_that_the_stack_already_has_keeps_its_mode() {
    for mode in ["enforce", "audit"] {
        let stack = ComposeStack::new("");
        let guard = format!("{{image: guard, environment: {{REALTIME_GUARD_MODE: {mode}}}}}");
        stack.write(
            "docker-compose.override.yml",
            format!("services: {{realtime-guard: {guard}}}"),
        );
        assert_mode(&round_trip(&stack), mode);
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_stop_timeout_has_a_variable_and_each_setting_without_effect_a_warning() {
    let stack = ComposeStack::new("GUARD_STOP_TIMEOUT=250s\n");
    stack.write(
        "docker-compose.override.yml",
        "
services:
  realtime-guard:
    stop_grace_period: 5m
    restart: always
    mem_limit: 1g
    environment: {REALTIME_GUARD_DRAIN_TIMEOUT: 2m, REALTIME_GUARD_CONFIG: /mine.toml}
",
    );
    let warnings = warnings(&mut stack.installer());
    let keys = warnings.lines().filter_map(|line| line.split(' ').nth(2));
    assert_eq!(
        Vec::from_iter(keys),
        ["restart", "stop_grace_period", "REALTIME_GUARD_CONFIG"]
    );
    let guard = &stack.services()["realtime-guard"];
    assert_eq!(guard["stop_grace_period"], "4m10s");
}

#[test]
#[ignore = "make test-ecosystem"]
fn supabases_scripts_find_a_line_to_edit_above_the_guards() {
    for variables in [
        "",
        "export COMPOSE_FILE=docker-compose.yml:compose.override.yml\n",
    ] {
        let stack = ComposeStack::new(variables);
        stack.write("compose.override.yml", OWN_SERVICE);
        stack.write("added.yml", OWN_SERVICE.replace("mine", "added"));
        stack.installer().ok();
        add_file(&stack, "added.yml");
        let has_own_files = |services: &Value| {
            assert_eq!(services["mine"]["image"], "mine");
            assert_eq!(services["added"]["image"], "added");
        };
        for _ in 0..2 {
            let services = stack.services();
            assert_guarded(&services);
            has_own_files(&services);
            stack.installer().ok();
        }
        stack.installer().arg("--remove").ok();
        has_own_files(&stack.services());
        assert!(!stack.read(".env").contains("realtime-guard"));
    }
}

/// Adds a file to the line that Supabase's `run.sh` and `update.sh` look for, which must be there.
#[track_caller]
fn add_file(stack: &ComposeStack, name: &str) {
    let content = stack.read(".env");
    let line = content
        .lines()
        .find(|it| it.starts_with("COMPOSE_FILE="))
        .unwrap();
    stack.edit(
        ".env",
        &format!("\n{line}\n"),
        &format!("\n{line}:{name}\n"),
    );
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_pooler_swapped_in_later_stops_compose_until_the_installer_has_run() {
    let stack = ComposeStack::new("");
    stack.installer().ok();
    add_file(&stack, "docker-compose.pgbouncer.yml");
    assert!(stack.config().fails().contains("supavisor"));
    stack.installer().ok();
    assert_eq!(address(&stack.services(), "pgbouncer"), GUARD);
    stack.installer().arg("--remove").ok();
    assert_eq!(address(&stack.services(), "pgbouncer"), "db:5432");
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_pooler_listed_after_the_guard_stops_compose_and_the_installer_says_what_to_do() {
    let stack = ComposeStack::new("");
    stack.installer().ok();
    stack.edit(
        ".env",
        OVERLAY,
        &format!("{OVERLAY}:docker-compose.pgbouncer.yml"),
    );
    let error = stack.config().fails();
    assert!(
        error.contains("run-the-realtime-guard-installer-again"),
        "{error}"
    );
    let before = files(stack.directory.path());
    for arguments in [&[][..], &["--remove"]] {
        let error = stack.installer().args(arguments).fails();
        assert!(error.contains("List your own files"), "{error}");
        assert_eq!(files(stack.directory.path()), before);
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_guard_starts_before_its_clients_and_no_container_waits_for_the_backstop() {
    let services = round_trip(&ComposeStack::new(""));
    let (healthy, done) = ("service_healthy", "service_completed_successfully");
    for (service, after, condition) in [
        ("realtime-guard-backstop", "db", healthy),
        ("realtime-guard-backstop", "realtime-guard-settings", done),
        ("realtime-guard-supavisor", "db", healthy),
        ("studio", "realtime-guard", "service_started"),
        ("meta", "realtime-guard", "service_started"),
        ("meta", "db", healthy),
        ("functions", "realtime-guard", "service_started"),
        ("supavisor", "realtime-guard", "service_started"),
        ("supavisor", "realtime-guard-supavisor", done),
    ] {
        assert_eq!(
            services[service]["depends_on"][after],
            json!({"condition": condition, "required": true}),
            "{service} after {after}"
        );
    }
    for (name, service) in services.as_object().unwrap() {
        let waits = service["depends_on"].get("realtime-guard-backstop");
        assert_eq!(waits.is_some(), service["scale"] == 0, "{name}");
        // Older versions of Compose stop whatever depends on a service that they replace.
        let waits = service["depends_on"].get("realtime-guard-settings");
        assert_eq!(waits.is_some(), name == "realtime-guard-backstop", "{name}");
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_guard_gets_the_dashboards_password_and_not_the_superusers() {
    let services = round_trip(&ComposeStack::new("DASHBOARD_PASSWORD=dash\n"));
    let guard = |name| variable(&services, "realtime-guard", name);
    assert_eq!(guard("REALTIME_GUARD_STATUS_PASSWORD"), "dash");
    assert_eq!(guard("PGPASSWORD").len(), 48);
    assert!(!services["realtime-guard"].to_string().contains("secret"));
}

#[test]
#[ignore = "make test-ecosystem"]
fn however_compose_is_run_the_stack_is_guarded_or_does_not_start() {
    let [main, pooler] = ["-fdocker-compose.yml", "-fdocker-compose.pgbouncer.yml"];
    for variables in ["", WITH_PGBOUNCER] {
        let stack = ComposeStack::new(variables);
        stack.write("other.env", stack.read(".env"));
        stack.write("upgrade.yml", "services: {db: {image: newer}}");
        fs::create_dir(stack.path("below")).unwrap();
        stack.installer().ok();
        let has_pgbouncer = variables == WITH_PGBOUNCER;
        let check = |config: &mut Command, names_pgbouncer: bool| {
            if names_pgbouncer == has_pgbouncer {
                let services = services(config);
                assert_guarded(&services);
                assert_mode(&services, "audit");
            } else {
                config.fails();
            }
        };
        check(&mut stack.config_with(&[main]), false);
        check(&mut stack.config_with(&[main, "-fupgrade.yml"]), false);
        check(&mut stack.config_with(&[main, pooler]), true);
        check(
            &mut stack.config_with(&["--env-file=other.env"]),
            has_pgbouncer,
        );
        check(stack.config().current_dir(stack.path("below")), false);
        let overlay = format!("-f{OVERLAY}");
        check(&mut stack.config_with(&[main, &overlay]), false);
        let from_afar = format!("-f{}", stack.path("docker-compose.yml").display());
        check(stack.config_with(&[&from_afar]).current_dir("/"), false);
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_replaced_compose_file_stays_guarded_by_env_and_gets_its_lines_at_the_next_run() {
    let stack = ComposeStack::new("");
    let pristine = stack.read("docker-compose.yml");
    stack.installer().ok();
    let installed = stack.read("docker-compose.yml");
    stack.write("docker-compose.yml", pristine);
    assert_guarded(&stack.services());
    stack.installer().ok();
    assert_eq!(stack.read("docker-compose.yml"), installed);
}

#[test]
#[ignore = "make test-ecosystem"]
fn the_mode_of_a_stack_whose_env_was_replaced_is_not_guessed() {
    let stack = ComposeStack::new("");
    let pristine = stack.read(".env");
    stack.installer().ok();
    stack.write(".env", pristine);
    assert!(stack.config().fails().contains("installer"));
    assert!(stack.installer().fails().contains("Add GUARD_MODE"));
    append(&stack, ".env", "GUARD_MODE=enforce\n");
    stack.installer().ok();
    assert_mode(&stack.services(), "enforce");
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_file_that_left_the_list_loses_its_lines_at_removal() {
    let stack = ComposeStack::new(WITH_PGBOUNCER);
    let pristine = stack.read("docker-compose.pgbouncer.yml");
    stack.installer().ok();
    stack.edit(".env", ":docker-compose.pgbouncer.yml", "");
    assert_eq!(warnings(&mut stack.installer()), "");
    stack.installer().arg("--remove").ok();
    assert_eq!(stack.read("docker-compose.pgbouncer.yml"), pristine);
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_compose_file_that_other_stacks_may_share_is_not_written() {
    let (stack, other) = (ComposeStack::new(""), ComposeStack::new(""));
    let before = files(other.directory.path());
    let [link, target] = [&stack, &other].map(|it| it.path("docker-compose.yml"));
    fs::remove_file(&link).unwrap();
    symlink(target, link).unwrap();
    assert!(warnings(&mut stack.installer()).contains("outside the stack's directory"));
    assert_guarded(&stack.services());
    assert_eq!(files(other.directory.path()), before);
}

#[test]
#[ignore = "make test-ecosystem"]
fn removal_leaves_other_stacks_guarded() {
    let [stack, linked, nested] = [(); 3].map(|()| ComposeStack::new(""));
    let main = "docker-compose.yml";
    for other in [&linked, &nested] {
        other.installer().ok();
    }
    let installed = linked.read(main);
    fs::rename(nested.directory.path(), stack.path("staging")).unwrap();
    fs::remove_file(stack.path(main)).unwrap();
    for link in [main, "unlisted.yml"] {
        symlink(linked.path(main), stack.path(link)).unwrap();
    }
    stack.installer().ok();
    stack.installer().arg("--remove").ok();
    assert_eq!(linked.read(main), installed);
    assert_eq!(stack.read("staging/docker-compose.yml"), installed);
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_platforms_stack_is_left_alone_and_what_is_printed_fits_its_services() {
    for (platform, postgres, mark) in [
        (
            "Coolify",
            "supabase-db",
            "SERVICE_PASSWORD_POSTGRES=secret\n",
        ),
        (
            "Dokploy",
            "db",
            "POSTGRES_PASSWORD=secret\nVOLUMES=../files/volumes/\n",
        ),
    ] {
        let stack = ComposeStack::new(&format!("{mark}GUARD_WATCH_PASSWORD=watch\n"));
        let before = files(stack.directory.path());
        let output = stack.installer().feed(b"");
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(platform));
        assert_eq!(files(stack.directory.path()), before);

        stack.write("pasted.yml", output.stdout);
        stack.write(
            "own.yml",
            format!("services: {{{postgres}: {{image: pg}}}}"),
        );
        let services = services(&mut stack.config_with(&["-fown.yml", "-fpasted.yml"]));
        assert_eq!(
            variable(&services, "realtime-guard", "REALTIME_GUARD_UPSTREAM"),
            format!("{postgres}:5432")
        );
        for job in ["realtime-guard-backstop", "realtime-guard-supavisor"] {
            assert_eq!(variable(&services, job, "PGPASSWORD"), "secret");
        }
    }
}

#[test]
#[ignore = "make test-ecosystem"]
fn a_stack_that_the_release_installed_is_upgraded_and_can_be_removed() {
    let stack = ComposeStack::new("");
    let before = files(stack.directory.path());
    fs::create_dir(stack.path("realtime-guard")).unwrap();
    for (sample, name) in [
        ("env", ".env"),
        (
            "docker-compose.realtime-guard.yml",
            "docker-compose.realtime-guard.yml",
        ),
        ("realtime-guard.toml", "realtime-guard/realtime-guard.toml"),
        ("route-supavisor.sql", "realtime-guard/route-supavisor.sql"),
    ] {
        stack.write(
            name,
            read(&format!("tests/fixtures/released/installer/{sample}")),
        );
    }
    assert_eq!(warnings(&mut stack.installer()), "");
    assert_guarded(&stack.services());
    assert_mode(&stack.services(), "audit");
    assert!(!stack.read(CONFIG).contains("--force-recreate"));
    stack.installer().arg("--remove").ok();
    assert_eq!(files(stack.directory.path()), before);
}

//! The services with a variable or a command that has some name where a host would be. Elsewhere a
//! name such as `db` or `postgres` is as likely to be a directory, a login or a database.
//! A name that a link leads to the guard does not count.

use super::{
    GUARD,
    stack::{Service, Stack},
};

pub(super) fn of<'a>(stack: &'a Stack, hosts: &[String]) -> Vec<&'a str> {
    let services = stack.services.iter();
    let mentions = |service: &Service| {
        let is_linked = |host| service.links.contains(&format!("{GUARD}:{host}"));
        let mut hosts = hosts.iter().filter(|host| !is_linked(*host));
        hosts.any(|it| names_host(service, &it.to_lowercase()))
    };
    let services = services.filter(|(_, service)| mentions(service));
    services.map(|(name, _)| name.as_str()).collect()
}

fn names_host(service: &Service, host: &str) -> bool {
    let mut commands = service.command.iter().chain(&service.entrypoint);
    let mut variables = service.environment.iter();
    commands.any(|words| is_in_text(&words.join(" ").to_lowercase(), host))
        || variables.any(|(name, value)| {
            let value = value.as_deref().unwrap_or_default().to_lowercase();
            is_in_text(&value, host) || may_be_host(name) && value.split(',').any(|it| it == host)
        })
}

fn may_be_host(variable: &str) -> bool {
    let is_other = ["USER", "ROLE", "PASS", "SCHEMA"]
        .iter()
        .any(|it| variable.contains(it))
        || ["DB", "DATABASE", "NAME"]
            .iter()
            .any(|it| variable.ends_with(it));
    variable.contains("HOST") || !is_other
}

fn is_in_text(text: &str, host: &str) -> bool {
    let in_name = |it: char| it.is_ascii_alphanumeric() || "_.-".contains(it);
    text.match_indices(host).any(|(start, _)| {
        let (before, rest) = text.split_at(start);
        let after = rest.get(host.len()..).unwrap_or_default();
        let is_whole = !before.ends_with(in_name) && !after.starts_with(in_name);
        let word = after.split(char::is_whitespace).next().unwrap_or_default();
        let is_login = before.ends_with("//") && word.contains('@');
        let has_port = after
            .strip_prefix(':')
            .is_some_and(|it| it.starts_with(char::is_numeric));
        let option = before.trim_end_matches([' ', '=', '\'', '"', '\\']);
        let is_marked = ["//", "@", "host", "server", " -h"]
            .iter()
            .any(|it| option.ends_with(it));
        is_whole && !is_login && (is_marked || has_port && !before.ends_with('/'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_name_counts_only_where_it_is_a_host() {
        let variable = |name: &str, value: &str| json!({"environment": {name: value}});
        for (expected, service) in [
            (true, variable("PGHOST", "Supabase-DB")),
            (true, variable("DB_HOSTNAME", "postgres")),
            (true, variable("A", "db:5432")),
            (true, variable("A", "host=db user=postgres")),
            (true, variable("A", "Port=5432;Server=db;Password=p@ss")),
            (true, variable("A", "jdbc:postgresql://db:5432/postgres")),
            (true, variable("A", "postgres://a:b@far:5432,db:5432/c")),
            (true, variable("A", "postgres://a:b@supabase-db")),
            (true, json!({"command": ["psql", "-h", "db"]})),
            (false, variable("A", "postgres://postgres:5@far/postgres")),
            (
                false,
                variable("A", "host=db-backup user=postgres dbname=db"),
            ),
            (false, variable("A", "mongodb://billing-db:1/db")),
            (false, variable("A", "https://db.example/")),
            (false, variable("IMAGE", "library/postgres:17")),
            (false, variable("POSTGRES_USER", "postgres")),
            (false, variable("POSTGRES_DB", "postgres")),
            (false, variable("A", "db/migrations")),
            (false, json!({"command": ["supabase", "db", "push"]})),
        ] {
            let stack = Stack::of(json!({"their": service}));
            let hosts = ["db", "supabase-db", "postgres"].map(String::from);
            assert_eq!(of(&stack, &hosts) == ["their"], expected, "{service}");
        }
    }
}

//! The part of a stack that the installer goes by, as `docker compose config` prints it.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Default, Deserialize)]
pub(super) struct Stack {
    #[serde(default)]
    pub services: BTreeMap<String, Service>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Service {
    image: String,
    pub container_name: Option<String>,
    hostname: Option<String>,
    pub command: Option<Vec<String>>,
    pub entrypoint: Option<Vec<String>>,
    pub environment: BTreeMap<String, Option<String>>,
    pub links: Vec<String>,
    pub networks: BTreeMap<String, Option<Attachment>>,
    pub ports: Vec<IgnoredAny>,
    pub volumes: Vec<Mount>,
    #[serde(flatten)]
    other_keys: BTreeMap<String, Value>,
    /// Whether only a profile that is off has it.
    #[serde(skip)]
    pub is_disabled: bool,
    /// The variables before interpolation.
    #[serde(skip)]
    pub as_written: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Attachment {
    aliases: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Mount {
    pub target: String,
}

/// Which part of Supabase a service is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Postgres,
    Realtime,
    Studio,
    Meta,
    Functions,
    Supavisor,
    PgBouncer,
}

/// A service is known by its name, or else by the end of its image's repository.
const PARTS: [(Part, &str, Option<&str>); 7] = [
    (Part::Postgres, "db", None),
    (Part::Realtime, "realtime", Some("supabase/realtime")),
    (Part::Studio, "studio", Some("supabase/studio")),
    (Part::Meta, "meta", Some("supabase/postgres-meta")),
    (Part::Functions, "functions", Some("supabase/edge-runtime")),
    (Part::Supavisor, "supavisor", Some("supabase/supavisor")),
    (Part::PgBouncer, "pgbouncer", Some("/pgbouncer")),
];

impl Stack {
    pub(super) fn service(&self, name: &str) -> Option<&Service> {
        self.services.get(name)
    }

    pub(super) fn variable(&self, service: &str, name: &str) -> Option<&str> {
        self.service(service)?.variable(name)
    }

    pub(super) fn is_enabled(&self, name: &str) -> bool {
        self.service(name).is_some_and(|it| !it.is_disabled)
    }

    pub(super) fn part(&self, name: &str) -> Option<Part> {
        let image = &self.service(name)?.image;
        let is_image = |repository: &str| {
            let version = image.rsplit_once(repository).map(|(_, version)| version);
            version.is_some_and(|it| it.is_empty() || it.starts_with([':', '@']))
        };
        let by_name = PARTS.iter().find(|(_, usual, _)| *usual == name);
        let by_image = PARTS.iter().find(|(.., image)| image.is_some_and(is_image));
        by_name.or(by_image).map(|(part, ..)| *part)
    }

    /// The names by which other services reach this one.
    pub(super) fn host_names(&self, name: &str) -> Vec<String> {
        let mut names = vec![name.to_owned()];
        if let Some(service) = self.service(name) {
            names.extend(service.container_name.clone());
            names.extend(service.hostname.clone());
            let attachments = service.networks.values().flatten();
            names.extend(attachments.flat_map(|it| it.aliases.clone()));
        }
        names
    }

    /// `written` is what `config --no-interpolate` prints, where merged variables are a list.
    pub(super) fn learn_as_written(&mut self, written: &Value) {
        for (name, service) in &mut self.services {
            let variables = written.pointer(&format!("/services/{name}/environment"));
            let listed = variables.and_then(Value::as_array).into_iter().flatten();
            let listed = listed.filter_map(|entry| entry.as_str()?.split_once('='));
            let mapped = variables.and_then(Value::as_object).into_iter().flatten();
            let mapped = mapped.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
            let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
            service.as_written = listed.chain(mapped).map(owned).collect();
        }
    }
}

impl Service {
    /// An empty one counts as unset.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        let value = self.environment.get(name)?.as_deref();
        value.filter(|value| !value.is_empty())
    }

    /// The keys and variables whose values `merged` has replaced. Lists and maps only grow.
    pub(super) fn overridden_in(&self, merged: &Self) -> Vec<&String> {
        let keys = self.other_keys.iter();
        let keys = keys.filter(|(_, value)| !value.is_array() && !value.is_object());
        let keys = keys.filter(|(key, value)| merged.other_keys.get(*key) != Some(value));
        let variables = self.environment.keys();
        let variables = variables.filter(|name| self.variable(name) != merged.variable(name));
        keys.map(|(key, _)| key).chain(variables).collect()
    }
}

#[cfg(test)]
impl Stack {
    /// These services, none of whose variables is interpolated.
    pub(super) fn of(services: Value) -> Self {
        let printed = serde_json::json!({ "services": services });
        let mut stack = Self::deserialize(&printed).unwrap();
        stack.learn_as_written(&printed);
        stack
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_part_is_known_by_its_name_or_else_by_its_image() {
        for (name, image, part) in [
            ("meta", "mine", Some(Part::Meta)),
            ("a", "mirror/supabase/studio:1", Some(Part::Studio)),
            ("a", "edoburu/pgbouncer@sha256:0", Some(Part::PgBouncer)),
            ("a", "community/pgbouncer-exporter", None),
            ("a", "supabase/postgres", None),
        ] {
            let stack = Stack::of(json!({ name: {"image": image} }));
            assert_eq!(stack.part(name), part, "{image}");
        }
    }

    #[test]
    fn variables_as_written_are_read_from_a_list_as_from_a_map() {
        for variables in [json!(["A=${B}=c", "D"]), json!({"A": "${B}=c", "D": null})] {
            let mut stack = Stack::of(json!({"one": {}}));
            stack.learn_as_written(&json!({"services": {"one": {"environment": variables}}}));
            let expected = BTreeMap::from([("A".into(), "${B}=c".into())]);
            assert_eq!(stack.services["one"].as_written, expected);
        }
    }
}

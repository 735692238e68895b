use super::*;
use crate::{
    database::doctor::catalog::{Entry, Found, Obstacle},
    policy::{Policy, inventory::Facts},
};

/// A migration that a Realtime newer than the reference might bring.
const NEXT: i64 = 20990101000000;

fn reference() -> &'static Reference {
    Reference::built_in().unwrap()
}

struct Database(Found);

impl Database {
    fn at(level: &Level) -> Self {
        let mut database = Self(Found::default());
        for (object, facts) in &level.inventory.objects {
            database.put(object.clone(), facts.clone());
        }
        database.set_rows(reference().versions().filter(|&it| it <= level.version));
        database
    }

    fn newest() -> Self {
        Self::at(reference().newest())
    }

    fn put(&mut self, object: Object, facts: Facts) {
        let entry = Entry {
            object: object.clone(),
            facts,
            address: Default::default(),
            tied_to: None,
            refers_to: None,
        };
        self.0.objects.insert(object, entry);
    }

    fn create_table(&mut self, name: &str, owner: &str) {
        let facts = Facts {
            owner: Some(owner.to_owned()),
            ..Facts::default()
        };
        self.put(Object::new(Class::Table, "realtime", name), facts);
    }

    fn remove(&mut self, name: &str) {
        self.0.objects.retain(|object, _| object.name != name);
    }

    fn change(&mut self, name: &str, aspect: Aspect, value: &str) {
        let mut entries = self.0.objects.values_mut();
        let entry = entries.find(|entry| entry.object.name == name).unwrap();
        entry.facts.aspects.insert(aspect, value.to_owned());
    }

    fn set_rows(&mut self, versions: impl Iterator<Item = i64>) {
        let versions: BTreeSet<_> = versions.collect();
        self.0.history = History::Read {
            plausible: versions.range(..=NEXT).copied().collect(),
            versions,
        };
    }

    fn insert_row(&mut self, version: i64) {
        let versions = self.0.history.versions().unwrap().clone();
        self.set_rows(versions.into_iter().chain([version]));
    }

    fn hide_rows(&mut self) {
        self.0.history = History::Unread {
            obstacle: Obstacle::Denied,
            estimated_rows: self.0.history.versions().unwrap().len(),
        };
    }

    fn assess(&self) -> Assessment {
        let policy = Policy::default();
        let roles = [MIGRATOR, "anon", "authenticated", "service_role"];
        let subject = Subject {
            policy: &policy,
            schema: policy.configured().next().unwrap(),
            found: &self.0,
            roles: &roles.map(String::from).into(),
        };
        assess(subject, reference())
    }

    fn problems(&self) -> Vec<String> {
        let damage = self.assess().damage.into_iter();
        let problems = damage.filter_map(|it| wording::problem(it, Rightful::Realtimes));
        problems.map(|problem| problem.summary).collect()
    }
}

#[test]
fn every_level_is_healthy_whether_or_not_its_rows_can_be_read() {
    for level in reference().levels() {
        let mut database = Database::at(level);
        let Assessment {
            damage, standard, ..
        } = database.assess();
        assert_eq!(damage, []);
        assert!(standard.unwrap().ends_with(&level.version.to_string()));
        database.hide_rows();
        assert_eq!(database.assess().damage, []);
        assert_eq!(database.assess().notes, []);
    }
}

#[test]
fn a_dropped_function_is_not_taken_for_an_earlier_level() {
    let has_it = |level: &&Level| {
        let mut objects = level.inventory.objects.keys();
        objects.any(|object| object.name == "send_binary")
    };
    for level in reference().levels().filter(has_it) {
        let mut database = Database::at(level);
        database.remove("send_binary");
        assert_eq!(
            database.problems(),
            ["function realtime.send_binary(bytea, text, text, boolean) is missing"]
        );
    }
}

#[test]
fn deleted_rows_are_missing_and_do_not_lower_the_level() {
    let all = reference().versions().count();
    for kept in [0, 1, all - 1] {
        let mut database = Database::newest();
        database.set_rows(reference().versions().take(kept));
        let problems = database.problems();
        assert_eq!(problems.len(), all - kept);
        assert!(problems.iter().all(|it| it.contains("lacks version")));
    }
}

#[test]
fn a_row_that_realtime_cannot_have_written_switches_no_check_off() {
    for (level, version) in [
        (reference().newest(), 1),
        (reference().newest(), 20250101000000),
        (reference().newest(), 99999999999999),
        (reference().oldest(), NEXT),
        (reference().oldest(), reference().newest().version),
    ] {
        let mut database = Database::at(level);
        database.insert_row(version);
        database.change("topic", Aspect::Type, "integer");
        let problems = database.problems();
        assert_eq!(problems.len(), 2, "{version}: {problems:?}");
        assert!(problems[1].contains(&format!("has version {version}")));
    }
}

#[test]
fn only_a_body_that_is_known_exactly_is_compared() {
    let mut database = Database::newest();
    database.change("authorize", Aspect::Body, "0");
    assert_eq!(database.assess().damage, []);
    database.change("send", Aspect::Body, "0");
    assert_eq!(database.problems().len(), 1);
}

#[test]
fn changed_bodies_are_not_taken_for_a_level_that_knows_them_inexactly() {
    let level = reference().levels().find(|it| it.inexact.is_empty());
    let mut database = Database::at(level.unwrap());
    database.change("apply_rls", Aspect::Body, "0");
    database.change("subscription_check_filters", Aspect::Body, "0");
    let damage = database.assess().damage;
    assert!(
        matches!(damage[..], [Damage::Changed { .. }, Damage::Changed { .. }]),
        "{damage:?}"
    );
}

#[test]
fn other_bodies_than_the_copies_are_healthy_at_every_level() {
    for level in reference().levels() {
        let mut database = Database::at(level);
        for routine in &level.inexact {
            database.change(&routine.name, Aspect::Body, "0");
        }
        assert_eq!(database.assess().damage, []);
        database.hide_rows();
        assert_eq!(database.assess().damage, []);
    }
}

#[test]
fn a_withdrawn_migration_is_realtimes() {
    let mut database = Database::newest();
    database.insert_row(20260606120000);
    assert_eq!(database.assess().damage, []);
}

#[test]
fn what_a_newer_realtime_may_have_done_is_a_note() {
    let mut database = Database::newest();
    database.insert_row(NEXT);
    database.create_table("presence", "supabase_realtime_admin");
    database.change("to_regrole", Aspect::Body, "0");
    for are_rows_hidden in [false, true] {
        if are_rows_hidden {
            database.hide_rows();
        }
        let Assessment { damage, notes, .. } = database.assess();
        assert_eq!(damage, []);
        let differing = "realtime.presence, realtime.to_regrole(text)";
        assert!(notes[0].summary.ends_with(differing), "{notes:?}");
    }
}

#[test]
fn what_holds_at_every_level_is_checked_at_a_newer_one() {
    let mut database = Database::newest();
    database.insert_row(NEXT);
    database.create_table("mine", "postgres");
    database.change("messages", Aspect::RowSecurity, "off");
    database.remove("tr_check_filters");
    assert_eq!(
        database.problems(),
        [
            "row level security is off on table realtime.messages",
            "table realtime.mine is not Realtime's",
            "trigger realtime.subscription.tr_check_filters is missing",
        ]
    );
}

#[test]
fn an_older_level_need_not_have_what_came_later() {
    let mut database = Database::at(reference().oldest());
    database.set_rows(reference().versions().take(30));
    database.remove("messages");
    database.create_table("channels", MIGRATOR);
    assert_eq!(database.assess().damage, []);
    assert!(database.assess().notes[0].summary.contains("seems older"));
    database.remove("tr_check_filters");
    assert_eq!(database.problems().len(), 1);
}

#[test]
fn an_older_level_may_have_every_object_but_with_other_types() {
    let mut database = Database::at(reference().oldest());
    database.set_rows(reference().versions().take(48));
    database.change("id", Aspect::Type, "integer");
    assert_eq!(database.assess().damage, []);
}

#[test]
fn a_schema_that_realtime_has_not_filled_yet_lacks_nothing() {
    let mut database = Database::newest();
    (database.0.objects).retain(|object, _| object.class == Class::Schema);
    database.0.history = History::Absent;
    database.create_table("mine", "postgres");
    assert_eq!(
        database.problems(),
        ["table realtime.mine is not Realtime's"]
    );
}

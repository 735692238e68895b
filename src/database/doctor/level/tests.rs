use super::*;
use crate::{
    database::doctor::{
        catalog::{Entry, Found, History, Obstacle},
        wording::{self, Rightful},
    },
    policy::{
        Policy,
        inventory::{Facts, Inventory, Object, Privilege},
        realtime::{OWNER, Versions},
    },
};

/// A migration that a Realtime newer than the facts might bring.
const NEXT: i64 = 20990101000000;
const WITHDRAWN: i64 = 20260606120000;
const LOCKDOWN: i64 = 20260707120000;

fn record() -> &'static Record {
    Record::built_in().unwrap()
}

struct Database(Found);

impl Database {
    fn of((ran, inventory): (Versions, Inventory)) -> Self {
        let mut database = Self(Found::default());
        for (object, facts) in inventory.objects {
            database.put(object, facts);
        }
        database.set_rows(ran);
        database
    }

    fn at(level: i64) -> Self {
        let mut samples = record().samples();
        Self::of(samples.find(|(ran, _)| ran.last() == Some(&level)).unwrap())
    }

    fn newest() -> Self {
        Self::at(record().newest())
    }

    fn put(&mut self, object: Object, facts: Facts) {
        let entry = Entry {
            object: object.clone(),
            facts,
            address: Default::default(),
            tied_to: None,
            refers_to: None,
            owner_has_parent: false,
        };
        self.0.objects.insert(object, entry);
    }

    fn create_table(&mut self, name: &str, owner: &str) {
        let facts = Facts {
            owner: Some(owner.to_owned()),
            ..Facts::default()
        };
        self.put(Object::new(Class::Table, SCHEMA, name), facts);
    }

    fn add_column(&mut self, name: &str) {
        let column = Object {
            table: Some("messages".into()),
            ..Object::new(Class::Column, SCHEMA, name)
        };
        self.put(column, Facts::default());
    }

    fn remove(&mut self, name: &str) {
        self.0.objects.retain(|object, _| object.name != name);
    }

    fn facts(&mut self, name: &str) -> &mut Facts {
        let mut entries = self.0.objects.values_mut();
        &mut entries.find(|it| it.object.name == name).unwrap().facts
    }

    fn change(&mut self, name: &str, aspect: Aspect, value: &str) {
        self.facts(name).aspects.insert(aspect, value.to_owned());
    }

    fn reassign(&mut self, to: &str) {
        for entry in self.0.objects.values_mut() {
            if entry.facts.owner.as_deref() == Some(OWNER) {
                entry.facts.owner = Some(to.to_owned());
            }
        }
    }

    fn set_rows(&mut self, versions: Versions) {
        self.0.history = History::Read {
            plausible: versions.range(20000101000000..=NEXT).copied().collect(),
            versions,
        };
    }

    fn toggle_row(&mut self, version: i64) {
        self.set_rows(self.0.history.versions().unwrap() ^ &Versions::from([version]));
    }

    fn hide_rows(&mut self) {
        self.0.history = History::Unread {
            obstacle: Obstacle::Denied,
        };
    }

    fn with_subject<T>(&self, look: impl Fn(Subject) -> T) -> T {
        let policy = Policy::default();
        let roles = [MIGRATOR, "anon", "authenticated", "service_role"];
        look(Subject {
            policy: &policy,
            schema: policy.configured().next().unwrap(),
            found: &self.0,
            roles: &roles.map(String::from).into(),
        })
    }

    fn assess(&self) -> Assessment {
        self.with_subject(|subject| assess(subject, record()))
    }

    fn problems(&self) -> Vec<String> {
        summaries(self.assess().damage)
    }

    /// Of the damage that has one.
    fn proofs(&self) -> Vec<Proof> {
        let proof = |damage| match damage {
            Damage::Foreign { proof, .. }
            | Damage::ForeignMigration { proof, .. }
            | Damage::MissingMigration { proof, .. } => Some(proof),
            _ => None,
        };
        self.assess().damage.into_iter().filter_map(proof).collect()
    }
}

fn summaries(damage: Vec<Damage>) -> Vec<String> {
    let problems = (damage.into_iter()).filter_map(|it| wording::problem(it, Rightful::Realtimes));
    problems.map(|problem| problem.summary).collect()
}

/// The newest level, with each kind of history that gives no known level.
fn at_unknown_levels() -> [Database; 3] {
    let [mut newer, mut unread, mut empty] = [(); 3].map(|()| Database::newest());
    newer.toggle_row(NEXT);
    unread.hide_rows();
    empty.set_rows(Versions::new());
    [newer, unread, empty]
}

#[test]
fn every_shape_of_every_level_is_healthy_whether_or_not_its_rows_can_be_read() {
    for sample in record().samples() {
        let level = sample.0.last().unwrap().to_string();
        let mut database = Database::of(sample);
        let assessment = database.assess();
        assert_eq!((assessment.damage, assessment.notes), (vec![], vec![]));
        assert!(
            assessment
                .standard
                .unwrap()
                .ends_with(&format!("migration {level}"))
        );
        database.hide_rows();
        let Assessment { damage, notes, .. } = database.assess();
        assert_eq!((damage, notes.len()), (vec![], 1), "{level}: {notes:?}");
    }
}

#[test]
fn every_later_level_is_healthy_to_facts_that_were_cut_short() {
    for last in [20241108114728, 20260514120000, 20260616120000, LOCKDOWN] {
        let short = Record::cut_short(last);
        for sample in record()
            .samples()
            .filter(|(ran, _)| ran.last() > Some(&last))
        {
            let level = sample.0.last().copied();
            let mut database = Database::of(sample);
            for _ in ["read", "unread"] {
                let damage = database.with_subject(|it| assess(it, &short).damage);
                assert_eq!(damage, [], "{level:?} with facts up to {last}");
                database.hide_rows();
            }
        }
    }
}

#[test]
fn a_restore_without_owners_has_only_wrong_owners() {
    let is_owner = |damage: &Damage| matches!(damage, Damage::Owner { .. });
    for owner in [MIGRATOR, "postgres"] {
        let mut database = Database::newest();
        database.reassign(owner);
        let damage = database.assess().damage;
        assert!(
            damage.len() > 20 && damage.iter().all(is_owner),
            "{damage:?}"
        );
    }
    for owner in [MIGRATOR, "postgres"] {
        for mut database in at_unknown_levels() {
            database.create_table("of_a_newer_realtime", OWNER);
            database.reassign(owner);
            let damage = database.assess().damage;
            assert!(
                !damage.is_empty() && damage.iter().all(is_owner),
                "{damage:?}"
            );
            let messages =
                format!("table realtime.messages is owned by {owner} instead of {OWNER}");
            assert!(summaries(damage).contains(&messages));
        }
    }
}

#[test]
fn a_known_level_is_compared_in_full() {
    let mut database = Database::newest();
    database.change("send", Aspect::Body, "0");
    database.remove("skip_broadcast");
    assert_eq!(
        database.problems(),
        [
            "the body of function realtime.send(jsonb, text, text, boolean) has changed",
            "column realtime.messages.skip_broadcast is missing",
        ]
    );
}

#[test]
fn another_body_than_that_of_a_copy_is_a_note() {
    let mut database = Database::newest();
    database.change("authorize", Aspect::Body, "0");
    let Assessment { damage, notes, .. } = database.assess();
    assert_eq!(damage, []);
    assert!(notes[0].summary.contains("realtime.authorize("));
}

#[test]
fn a_stray_row_switches_no_check_off() {
    let newest = record().newest();
    for (level, version, proof) in [
        (newest, 1, Proof::Proven),
        (newest, 99999999999999, Proof::Proven),
        (newest, 20250101000000, Proof::Unproven),
        (LOCKDOWN, NEXT, Proof::Unproven),
    ] {
        let mut database = Database::at(level);
        database.toggle_row(version);
        database.change("send", Aspect::Body, "0");
        let problems = database.problems();
        assert_eq!(problems.len(), 2, "{version}: {problems:?}");
        assert!(problems[1].contains(&format!("has version {version}")));
        assert_eq!(database.proofs(), [proof]);
    }
}

#[test]
fn a_missing_row_is_proven_only_if_its_migration_has_left_the_schema_whole() {
    let mut database = Database::newest();
    database.toggle_row(LOCKDOWN);
    assert_eq!(database.proofs(), [Proof::Proven]);
    database.reassign(MIGRATOR);
    assert_eq!(database.proofs(), [Proof::Unproven]);

    let mut database = Database::at(20260706120000);
    database.toggle_row(20260709120000);
    let lack = format!("realtime.schema_migrations lacks version {LOCKDOWN}");
    assert_eq!(database.problems(), [lack]);
    assert_eq!(database.proofs(), [Proof::Unproven]);
}

#[test]
fn deleted_last_rows_do_not_make_realtimes_objects_foreign() {
    let mut database = Database::newest();
    let ran = database.0.history.versions().unwrap();
    database.set_rows(ran.range(..WITHDRAWN).copied().collect());
    let problems = database.problems();
    assert!(!problems.is_empty());
    assert!(
        problems.iter().all(|it| it.contains("lacks version")),
        "{problems:?}"
    );
    assert!(!database.proofs().contains(&Proof::Proven));
}

#[test]
fn a_column_is_proven_foreign_only_by_an_exact_history_and_a_name_that_realtime_never_used() {
    let mut database = Database::newest();
    database.add_column("mine");
    assert_eq!(database.proofs(), [Proof::Proven]);
    database.toggle_row(20250101000000);
    assert_eq!(database.proofs(), [Proof::Unproven; 2]);

    let mut database = Database::newest();
    database.add_column("expires_at");
    assert_eq!(database.proofs(), [Proof::Unproven]);
}

#[test]
fn what_a_newer_realtime_may_have_done_is_a_note() {
    for mut database in at_unknown_levels() {
        database.create_table("presence", OWNER);
        database.add_column("expires_at");
        database.change("to_regrole", Aspect::Body, "0");
        let Assessment { damage, notes, .. } = database.assess();
        assert_eq!(damage, []);
        assert!(notes[0].summary.contains("not function bodies"));
        assert!(
            notes[1]
                .summary
                .ends_with("has had these: realtime.presence")
        );
        assert!(notes[2].summary.ends_with(": realtime.to_regrole(text)"));
        assert_eq!(database.with_subject(at_every_level).unwrap(), []);
    }
}

#[test]
fn the_note_names_a_changed_function_among_any_number() {
    let [mut database, ..] = at_unknown_levels();
    let is_function = |it: &&Object| it.class == Class::Function;
    let functions = Vec::from_iter(database.0.objects.keys().filter(is_function).cloned());
    for function in &functions {
        database.change(&function.name, Aspect::Body, "0");
    }
    let notes = database.assess().notes;
    assert!(functions.len() > 10);
    for function in functions {
        assert!(notes[1].summary.contains(&function.name), "{function}");
    }
}

#[test]
fn what_holds_at_every_level_is_checked_at_an_unknown_one() {
    for mut database in at_unknown_levels() {
        database.create_table("mine", "postgres");
        database.change("messages", Aspect::RowSecurity, "off");
        database.change("tr_check_filters", Aspect::Firing, "disabled");
        database.facts("to_regrole").owner = Some("mallory".into());
        let anon = database.facts("subscription").grants.get_mut("anon");
        anon.unwrap().insert(Privilege::Delete);
        database.remove("private");
        database.remove("send");
        let problems = [
            "row level security is off on table realtime.messages",
            "anon should not have DELETE on table realtime.subscription",
            "function realtime.to_regrole(text) is owned by mallory instead of supabase_realtime_admin",
            "trigger realtime.subscription.tr_check_filters is disabled",
            "table realtime.mine is not Realtime's",
            "function realtime.send(jsonb, text, text, boolean) is missing",
            "column realtime.messages.private is missing",
        ];
        assert_eq!(database.problems(), problems);
        let always = database.with_subject(at_every_level).unwrap();
        assert_eq!(summaries(always), problems);
    }
}

#[test]
fn a_first_boot_lacks_nothing_yet() {
    let mut database = Database::newest();
    let is_first =
        |it: &Object| [SCHEMA, HISTORY].contains(&it.table.as_ref().unwrap_or(&it.name).as_str());
    database.0.objects.retain(|object, _| is_first(object));
    database.set_rows(Versions::new());
    let Assessment { damage, notes, .. } = database.assess();
    assert_eq!((damage, notes.len()), (vec![], 1));
    assert_eq!(database.with_subject(at_every_level).unwrap(), []);

    (database.0.objects).retain(|object, _| object.class == Class::Schema);
    database.0.history = History::Absent;
    database.create_table("messages", "postgres");
    assert_eq!(
        database.problems(),
        ["table realtime.messages is not Realtime's"]
    );
}

#[test]
fn a_dropped_history_is_a_lost_foundation() {
    let mut database = Database::newest();
    (database.0.objects).retain(|it, _| it.table.as_ref().unwrap_or(&it.name) != HISTORY);
    database.0.history = History::Absent;
    assert_eq!(
        database.problems(),
        ["table realtime.schema_migrations is missing"]
    );
}

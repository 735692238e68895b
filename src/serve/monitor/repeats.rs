//! Keeps a loop from flooding the logs: past its allowance, one record stands for many.
//!
//! Like findings get a few records of their own. An application gets many, whatever their rules
//! and commands, and a login twice as many. Past those, each activity still gets a few, so that a
//! loop hides no other kind of change. Each allowance comes back slowly. What is held back is given
//! out with its count, at first after a second and then ever more rarely.

use super::{
    groups::Likeness,
    record::{Record, Source, Treatment},
};
use crate::policy::Rule;
use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

const LIKE_RECORDS: u32 = 10;
const ACTIVITY_RECORDS: u32 = 10;
const APPLICATION_RECORDS: u32 = 2000;
/// How many applications' allowances one login has. A client can change its name at will.
const APPLICATIONS: u32 = 2;
/// What a finding may take of the log: its own line, a repeat's and a count's. One application may
/// fill a file.
const FINDING_SIZE: u64 = 4096;
/// One more record is allowed after this long. A count is held back no longer either.
const SLOWEST: Duration = Duration::from_secs(60);
const FASTEST: Duration = Duration::from_secs(1);
const MAX_KINDS: usize = 16_384;

/// What stays the same in a loop that names another object or application each time.
#[derive(Hash)]
struct Activity<'a> {
    role: &'a str,
    database: &'a str,
    rule: Rule,
    command: String,
    outcome: Treatment,
    source: Source,
    /// Readers count messages by the records that are none.
    continuation: bool,
}

impl<'a> Activity<'a> {
    fn of(record: &'a Record) -> Self {
        Self {
            role: &record.role,
            database: &record.database,
            rule: record.rule,
            command: record.command(),
            outcome: record.outcome,
            source: record.source,
            continuation: record.continuation,
        }
    }
}

struct Allowance {
    left: u32,
    renewed: Instant,
}

impl Allowance {
    fn take(&mut self, most: u32, now: Instant) -> bool {
        let earned = now.duration_since(self.renewed).as_secs() / SLOWEST.as_secs();
        if earned > 0 {
            let left = u64::from(self.left).saturating_add(earned);
            self.left = u32::try_from(left).unwrap_or(most).min(most);
            self.renewed = now;
        }
        let has_any = self.left > 0;
        self.left = self.left.saturating_sub(1);
        has_any
    }
}

/// Like findings, or all those of an activity, an application or a login.
struct Kind {
    allowance: Allowance,
    /// The latest of those held back, with their count.
    held: Option<Box<Record>>,
    due: Instant,
    pause: Duration,
}

impl Kind {
    fn new(left: u32, now: Instant) -> Self {
        Self {
            allowance: Allowance { left, renewed: now },
            held: None,
            due: now,
            pause: FASTEST,
        }
    }

    fn hold(&mut self, mut record: Record, now: Instant) {
        match self.held.take() {
            Some(earlier) => record.count += earlier.count,
            None => self.due = now + self.pause,
        }
        self.held = Some(Box::new(record));
    }
}

pub(super) struct Repeats {
    /// By a hash of the likeness, or of a part of it.
    kinds: HashMap<u64, Kind>,
    hasher: RandomState,
    application_records: u32,
}

impl Repeats {
    pub(super) fn new() -> Self {
        Self {
            kinds: HashMap::new(),
            hasher: RandomState::new(),
            application_records: APPLICATION_RECORDS,
        }
    }

    pub(super) fn fit_into(&mut self, log_size: u64) {
        let fitting = u32::try_from(log_size / FINDING_SIZE).unwrap_or(u32::MAX);
        self.application_records = fitting.clamp(LIKE_RECORDS, APPLICATION_RECORDS);
    }

    /// The records to log now.
    pub(super) fn admit(&mut self, mut record: Record, now: Instant) -> Vec<Record> {
        let mut logged = Vec::new();
        if self.kinds.len() >= MAX_KINDS {
            logged = self.all();
            self.kinds.clear();
        }
        let activity = self.hasher.hash_one(Activity::of(&record));
        let like = (activity, Likeness::of(&record), record.varied);
        let like = self.hasher.hash_one(like);
        let is_repeat = self.kinds.contains_key(&like);
        if !is_repeat
            && !self.charge_sender(&record, is_repeat, now)
            && !self.charge(activity, ACTIVITY_RECORDS, now)
        {
            record.varied = true;
            self.kind(activity, ACTIVITY_RECORDS, now).hold(record, now);
            return logged;
        }
        if self.kind(like, LIKE_RECORDS, now).held.is_none()
            && self.charge(like, LIKE_RECORDS, now)
            && (!is_repeat || self.charge_sender(&record, is_repeat, now))
        {
            logged.push(record);
        } else {
            self.kind(like, LIKE_RECORDS, now).hold(record, now);
        }
        logged
    }

    /// Repeats have allowances of their own, so that they take no room from new statements.
    fn charge_sender(&mut self, record: &Record, is_repeat: bool, now: Instant) -> bool {
        let login = self.hasher.hash_one((&record.role, is_repeat));
        let application = (login, &record.database, &record.application_name);
        let mut allowances = [
            (self.hasher.hash_one(application), self.application_records),
            (login, APPLICATIONS * self.application_records),
        ];
        // A known application pays from its own allowance first, so that it cannot use up the
        // others'. A new one is remembered only if the login's allowance has room for it.
        allowances.sort_by_key(|(key, _)| !self.kinds.contains_key(key));
        let mut allowances = allowances.into_iter();
        allowances.all(|(key, most)| self.charge(key, most, now))
    }

    fn charge(&mut self, key: u64, most: u32, now: Instant) -> bool {
        self.kind(key, most, now).allowance.take(most, now)
    }

    fn kind(&mut self, key: u64, most: u32, now: Instant) -> &mut Kind {
        let kind = self.kinds.entry(key);
        kind.or_insert_with(|| Kind::new(most, now))
    }

    /// The counts whose time has come.
    pub(super) fn due(&mut self, now: Instant) -> Vec<Record> {
        let release = |kind: &mut Kind| {
            let record = kind.held.take_if(|_| kind.due <= now)?;
            kind.pause = (2 * kind.pause).min(SLOWEST);
            Some(*record)
        };
        self.kinds.values_mut().filter_map(release).collect()
    }

    pub(super) fn all(&mut self) -> Vec<Record> {
        let held = self.kinds.values_mut().filter_map(|kind| kind.held.take());
        held.map(|record| *record).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{policy::Rule, protocol::Outcome};

    fn record() -> Record {
        Record::example(Outcome::Blocked, Rule::DropObject)
    }

    /// What is logged of ten findings a second, for an hour.
    fn logged_of_loop(repeats: &mut Repeats, vary: fn(&mut Record, u32)) -> Vec<Record> {
        let start = Instant::now();
        let mut logged = Vec::new();
        for turn in 0..36_000 {
            let now = start + turn * Duration::from_millis(100);
            let mut record = record();
            vary(&mut record, turn);
            logged.extend(repeats.admit(record, now));
            if turn % 10 == 0 {
                logged.extend(repeats.due(now));
            }
        }
        logged.extend(repeats.all());
        assert_eq!(logged.iter().map(|it| it.count).sum::<u64>(), 36_000);
        logged
    }

    #[test]
    fn a_retry_loop_takes_two_records_a_minute_and_keeps_its_count() {
        let logged = logged_of_loop(&mut Repeats::new(), |_, _| {});
        assert!(logged.len() < 140, "{}", logged.len());
        assert!(logged.iter().all(|it| !it.varied));
    }

    #[test]
    fn a_loop_of_unlike_findings_fits_the_log_and_leaves_other_senders_their_records() {
        let mut repeats = Repeats::new();
        repeats.fit_into(100 << 10);
        let logged = logged_of_loop(&mut repeats, |it, turn| it.object = turn.to_string());
        assert!(logged.len() < 240, "{}", logged.len());
        assert!(logged.iter().all(|it| it.varied || it.count == 1));
        let others: [fn(&mut Record); 3] = [
            |it| it.role = "anon".into(),
            |it| it.application_name = "Studio".into(),
            |it| it.statement = "truncate realtime.messages".into(),
        ];
        for change in others {
            let mut other = record();
            change(&mut other);
            assert_eq!(repeats.admit(other, Instant::now()).len(), 1);
        }
    }

    #[test]
    fn a_loop_that_retries_each_new_statement_is_held_back_too() {
        let mut repeats = Repeats::new();
        repeats.fit_into(400 << 10);
        let retry = |it: &mut Record, turn: u32| it.object = (turn / 10).to_string();
        let logged = logged_of_loop(&mut repeats, retry);
        assert!(logged.len() < 800, "{}", logged.len());
    }

    #[test]
    fn a_loop_that_renames_its_application_is_held_back_too() {
        let mut repeats = Repeats::new();
        repeats.fit_into(100 << 10);
        let rename = |it: &mut Record, turn: u32| it.application_name = turn.to_string();
        let logged = logged_of_loop(&mut repeats, rename);
        assert!(logged.len() < 340, "{}", logged.len());
    }

    #[test]
    fn no_count_is_lost_when_there_are_too_many_senders_to_remember() {
        logged_of_loop(&mut Repeats::new(), |it, turn| {
            it.role = (turn % 2 * turn).to_string();
        });
    }
}

//! One finding as it is recorded: a line of the audit log, and an entry on the status page.

use super::Client;
use crate::{
    policy::{Finding, Relief, Rule},
    protocol::{Evidence, Outcome},
    sql::{Lexing, Quotes, display, redact},
};
use serde::{Deserialize, Serialize};
use std::{
    net::{IpAddr, SocketAddr},
    time::SystemTime,
};

const FORMAT_VERSION: u32 = 1;

/// Several times the longest line that the guard writes.
pub(super) const LONGEST_LINE: usize = 64 << 10;

/// Its fields are a stored format: add to them, and change none.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Record {
    pub version: u32,
    #[serde(with = "rfc3339")]
    pub time: SystemTime,
    pub outcome: Treatment,
    pub source: Source,
    pub rule: Rule,
    pub schema: String,
    pub object: String,
    pub role: String,
    pub database: String,
    pub client_address: IpAddr,
    pub client_port: u16,
    pub application_name: String,
    pub server_pid: u32,
    pub statement: String,
    /// This is a further finding of a message that an earlier record stands for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continuation: bool,
    /// Who the statement says that it comes from. Any client can claim anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relief: Option<Relief>,
    /// How many findings it stands for, of which it is the latest.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub count: u64,
    /// Those have only the sender, the rule and the outcome in common with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub varied: bool,
    /// The one that the client was given. The log does not keep it.
    #[serde(skip)]
    pub remedy: Option<&'static str>,
}

fn one() -> u64 {
    1
}

fn is_one(count: &u64) -> bool {
    *count == 1
}

pub(super) mod rfc3339 {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use std::time::SystemTime;

    pub(crate) fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&humantime::format_rfc3339_millis(*time))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
        humantime::parse_rfc3339(&String::deserialize(from)?).map_err(Error::custom)
    }
}

/// What became of the statement.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum Treatment {
    Blocked,
    Audited,
    Exempt,
}

/// Which layer made the finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Source {
    Proxy,
    Backstop,
}

/// What the findings of one message have in common.
pub(super) struct Occasion<'a> {
    pub time: SystemTime,
    pub outcome: Outcome,
    pub client: &'a Client,
    pub application_name: &'a str,
    pub server_pid: u32,
}

impl Record {
    pub(super) fn new(occasion: &Occasion, finding: Finding, evidence: Evidence) -> Self {
        let client = occasion.client;
        let (outcome, source) = match occasion.outcome {
            Outcome::Blocked => (Treatment::Blocked, Source::Proxy),
            Outcome::Audited => (Treatment::Audited, Source::Proxy),
            Outcome::BlockedByBackstop => (Treatment::Blocked, Source::Backstop),
            Outcome::AuditedByBackstop => (Treatment::Audited, Source::Backstop),
            Outcome::Exempt => (Treatment::Exempt, Source::Proxy),
        };
        Self {
            version: FORMAT_VERSION,
            time: occasion.time,
            outcome,
            source,
            rule: finding.rule,
            schema: finding.schema,
            object: finding.object,
            role: display(client.role.bytes()).into_owned(),
            database: display(client.database.bytes()).into_owned(),
            client_address: client.address.ip(),
            client_port: client.address.port(),
            application_name: occasion.application_name.to_owned(),
            server_pid: occasion.server_pid,
            statement: evidence.statement,
            continuation: false,
            actor: evidence.actor,
            relief: finding.relief,
            count: evidence.count,
            varied: evidence.varied,
            remedy: Some(finding.remedy),
        }
    }

    pub(super) fn client(&self) -> SocketAddr {
        SocketAddr::new(self.client_address, self.client_port)
    }

    /// The statement's first word, by which a loop of DELETEs does not hide a TRUNCATE.
    pub(super) fn command(&self) -> String {
        let letters = self.statement.chars().take_while(char::is_ascii_alphabetic);
        letters.map(|it| it.to_ascii_lowercase()).collect()
    }

    pub(super) fn remedy(&self) -> &'static str {
        self.remedy.unwrap_or(self.rule.remedy())
    }

    /// The record on a line of the audit log, if it is one that this release understands.
    pub(super) fn from_line(line: &[u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let text = str::from_utf8(line)
            .ok()
            .filter(|it| it.len() < LONGEST_LINE)?;
        let record: Self = serde_json::from_str(text).ok()?;
        (record.version == FORMAT_VERSION).then_some(record)
    }

    /// Takes the literals out of a statement that may have been logged with them.
    pub(super) fn redact(&mut self) {
        // A DO block that was cut short is closed, or all of its body would go as one literal.
        if self.statement.ends_with('…') && self.statement.matches("$$").count() % 2 == 1 {
            self.statement.push_str(" $$");
        }
        let text = self.statement.as_bytes();
        let ample = 2 * text.len();
        let mut redacted = Vec::new();
        let conforming = Lexing::default().conforming;
        redact(text, conforming, Quotes::Unknown, ample, &mut redacted);
        self.statement = display(&redacted).into_owned();
    }

    pub(super) fn is_from_backstop(&self) -> bool {
        self.source == Source::Backstop
    }
}

#[cfg(test)]
impl Record {
    pub(super) fn example(outcome: Outcome, rule: Rule) -> Self {
        use crate::sql::{Ident, Span};
        let client = Client {
            role: Ident::new("postgres"),
            database: Ident::new("app"),
            address: "10.0.0.1:5000".parse().unwrap(),
        };
        let occasion = Occasion {
            time: std::time::UNIX_EPOCH,
            outcome,
            client: &client,
            application_name: "psql",
            server_pid: 42,
        };
        let finding = Finding {
            schema: "realtime".into(),
            object: "realtime.messages".into(),
            ..Finding::bare(rule, String::new(), Span::default())
        };
        let evidence = Evidence {
            statement: "drop table\n\"messages\"".into(),
            actor: None,
            count: 1,
            varied: false,
        };
        Self::new(&occasion, finding, evidence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(outcome: Outcome) -> String {
        serde_json::to_string(&Record::example(outcome, Rule::DropObject)).unwrap()
    }

    #[test]
    fn a_record_is_one_line_of_format_1() {
        let expected = concat!(
            r#"{"version":1,"time":"1970-01-01T00:00:00.000Z","outcome":"blocked","#,
            r#""source":"proxy","rule":"drop-object","schema":"realtime","#,
            r#""object":"realtime.messages","role":"postgres","database":"app","#,
            r#""client_address":"10.0.0.1","client_port":5000,"application_name":"psql","#,
            r#""server_pid":42,"statement":"drop table\n\"messages\""}"#,
        );
        assert_eq!(line(Outcome::Blocked), expected);
    }

    #[test]
    fn a_released_line_is_read_without_loss() {
        let released = include_str!("../../../tests/fixtures/released/audit.jsonl").trim_end();
        let record = Record::from_line(released.as_bytes()).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), released);
    }

    #[test]
    fn redacting_takes_literals_out_and_leaves_a_redacted_statement_as_it_is() {
        for (logged, expected) in [
            ("alter role r password 'hunter2'", "alter role r password ?"),
            ("do $$ begin f(1); g…", "do $$ begin f(?); g… $$"),
            ("alter role r password 'hunt…", "alter role r password ?"),
            (
                "delete from t where a=1 or b=-2",
                "delete from t where a=? or b=-?",
            ),
            (
                "do $$ begin perform f('x'); end $$",
                "do $$ begin perform f(?); end $$",
            ),
        ] {
            let mut record = Record::example(Outcome::Blocked, Rule::WriteRows);
            record.statement = logged.into();
            for _ in 0..2 {
                record.redact();
                assert_eq!(record.statement, expected);
            }
        }
    }

    #[test]
    fn a_record_says_what_became_of_the_statement_and_which_layer_found_it() {
        let audited = line(Outcome::Audited);
        assert!(audited.contains(r#""outcome":"audited","source":"proxy""#));
        let by_backstop = line(Outcome::BlockedByBackstop);
        assert!(by_backstop.contains(r#""outcome":"blocked","source":"backstop""#));
    }
}

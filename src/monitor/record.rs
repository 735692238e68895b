//! One finding as it is recorded: a line of the audit log, and an entry on the status page.

use super::Client;
use crate::{
    policy::{Finding, Rule},
    protocol::Outcome,
    sql::display,
};
use serde::Serialize;
use std::{net::IpAddr, time::SystemTime};

const FORMAT_VERSION: u32 = 1;

/// Its fields are a stored format: add to them, and change none.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Record {
    pub version: u32,
    pub time: String,
    pub outcome: Fate,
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
}

/// What became of the statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum Fate {
    Blocked,
    Audited,
}

/// Which layer made the finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
    pub(super) fn new(occasion: &Occasion, finding: Finding, statement: String) -> Self {
        let client = occasion.client;
        let (outcome, source) = match occasion.outcome {
            Outcome::Blocked => (Fate::Blocked, Source::Proxy),
            Outcome::Audited => (Fate::Audited, Source::Proxy),
            Outcome::BlockedByBackstop => (Fate::Blocked, Source::Backstop),
            Outcome::AuditedByBackstop => (Fate::Audited, Source::Backstop),
        };
        Self {
            version: FORMAT_VERSION,
            time: humantime::format_rfc3339_millis(occasion.time).to_string(),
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
            statement,
        }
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
        Self::new(&occasion, finding, "drop table\n\"messages\"".into())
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
    fn a_record_says_what_became_of_the_statement_and_which_layer_found_it() {
        let audited = line(Outcome::Audited);
        assert!(audited.contains(r#""outcome":"audited","source":"proxy""#));
        let by_backstop = line(Outcome::BlockedByBackstop);
        assert!(by_backstop.contains(r#""outcome":"blocked","source":"backstop""#));
    }
}

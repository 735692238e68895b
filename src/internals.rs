//! Entry points for the project's benchmarks, fuzzers and property tests. No API.

pub use crate::sql::{Kind, Scanner};
use crate::{
    policy::{Login, Mode, Policy},
    protocol::{Budget, Connection, Output, Progress, Rules, startup::Replication},
    session::FileSession,
    sql::Ident,
};
use std::{net::Ipv4Addr, sync::Arc};

/// Judges texts under the default policy, with no server.
pub struct Judge(FileSession);

impl Default for Judge {
    fn default() -> Self {
        Self(FileSession::new(Arc::default()))
    }
}

impl Judge {
    /// The name of the rule behind each finding.
    pub fn rules(&self, text: &[u8]) -> Vec<&'static str> {
        self.0
            .findings(text)
            .iter()
            .map(|finding| finding.rule.name())
            .collect()
    }
}

/// A connection's state machine just after start-up, with no sockets.
pub struct Machine {
    connection: Connection,
    out: Output,
}

impl Machine {
    pub fn new(audit: bool, max_statement_size: usize) -> Self {
        let rules = Rules {
            policy: Arc::<Policy>::default(),
            mode: if audit { Mode::Audit } else { Mode::Enforce },
            max_statement_size,
            redact: true,
            error_style: Default::default(),
        };
        let login = Login {
            database: Ident::new("postgres"),
            role: Ident::new("postgres"),
            address: Ipv4Addr::LOCALHOST.into(),
        };
        let mut machine = Self {
            connection: Connection::new(rules, Budget::new(1 << 30), login, Replication::None, 0),
            out: Output::default(),
        };
        machine.backend(b"S\0\0\0\x17search_path\0public\0Z\0\0\0\x05I");
        // Ends the guard's question at start-up.
        machine.backend(b"Z\0\0\0\x05I");
        machine
    }

    /// Takes client bytes off `input`, and gives those for the server, or `None` on a fatal error.
    pub fn frontend(&mut self, input: &mut &[u8]) -> Option<&[u8]> {
        self.out.clear();
        loop {
            match self.connection.frontend(input, &mut self.out).ok()? {
                Progress::HoldsCostly => self.connection.judge_held(&mut self.out).ok()?,
                Progress::Yields => self.out.effort = 0,
                Progress::Consumed | Progress::AwaitsServer => return Some(&self.out.to_server),
            }
        }
    }

    /// Takes server bytes, and gives those for the client.
    pub fn backend(&mut self, input: &[u8]) -> Option<&[u8]> {
        self.out.clear();
        self.connection.backend(input, &mut self.out).ok()?;
        Some(&self.out.to_client)
    }
}

//! Whether a source was written by pg_dump, and which partitions of `realtime.messages` it holds.

use super::cursor;
use crate::{
    check::{
        fix::cut::dump_header_len,
        script::{Item, Script, Window},
        source::Source,
    },
    policy::{
        BACKSTOP,
        realtime::{self, MESSAGES},
    },
    sql::{Ident, Lexing},
};
use anyhow::Result;
use memchr::memmem::Finder;
use std::{cell::OnceCell, collections::BTreeSet, sync::LazyLock};

/// It stands among the SETs with which every dump begins.
const PREAMBLE: &[u8] = b"SELECT pg_catalog.set_config('search_path', '', false)";

/// The comment with which every dump ends.
static END: LazyLock<Finder> =
    LazyLock::new(|| Finder::new("-- PostgreSQL database dump complete"));

pub(super) struct Dump<'a> {
    source: &'a Source,
    is_recognised: bool,
    /// The latest statement has pg_dump's header above it, or goes on with the rows of one that has.
    is_under_header: bool,
    /// pg_dump creates a partition as a plain table, and only later attaches it. So this takes a
    /// look ahead, which most sources never need.
    attached: OnceCell<BTreeSet<Ident>>,
}

impl<'a> Dump<'a> {
    pub(super) fn new(source: &'a Source) -> Self {
        Self {
            source,
            is_recognised: false,
            is_under_header: false,
            attached: OnceCell::new(),
        }
    }

    /// Is shown each statement, and the comments that lead up to it.
    pub(super) fn notice(&mut self, lead: &[u8], statement: &[u8]) {
        if self.is_recognised && END.find(lead).is_some() {
            self.is_recognised = false;
        }
        self.is_recognised |= statement.starts_with(PREAMBLE);
        let is_next_row = lead.trim_ascii().is_empty() && statement.starts_with(b"INSERT INTO ");
        self.is_under_header =
            (self.is_under_header && is_next_row) || dump_header_len(lead).is_some();
    }

    /// Whether the latest statement is part of a dump.
    pub(super) fn wrote_statement(&self) -> bool {
        self.is_recognised || self.is_under_header
    }

    pub(super) fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    /// Whether a table of `realtime` is a partition of [`MESSAGES`]: by the name that Realtime
    /// gives them, or because this dump says so.
    pub(super) fn is_partition(&self, table: &Ident) -> bool {
        // What is wrong with a source is reported when it is judged.
        let look_ahead = || attached(self.source).unwrap_or_default();
        realtime::is_daily_partition(table.bytes())
            || self.attached.get_or_init(look_ahead).contains(table)
    }
}

/// Reads no further than to a dump's first rows, or to the first sign that this is no dump.
fn attached(source: &Source) -> Result<BTreeSet<Ident>> {
    let mut attached = BTreeSet::new();
    if !source.is_rereadable() {
        return Ok(attached);
    }
    let mut script = Script::new(Window::new(source.open()?.reader));
    let mut dump = Dump::new(source);
    while let Some(Item::Statement(statement)) = script.next(Lexing::default())? {
        let sql = statement.sql(script.window());
        dump.notice(b"", &sql);
        let first = cursor(&sql);
        let may_be_dump = dump.is_recognised || first.done() || first.is("set");
        if !may_be_dump || first.is_any(&["insert", "copy"]) {
            break;
        }
        attached.extend(attached_by(&sql));
    }
    Ok(attached)
}

fn attached_by(sql: &[u8]) -> Option<Ident> {
    let mut c = cursor(sql);
    let parent = c.eat("alter table").then(|| c.relation())??;
    let partition = c.eat("attach partition").then(|| c.name())??;
    let realtime = Some(Ident::new(realtime::SCHEMA));
    let is_of_messages = parent.schema == realtime && parent.name.is(MESSAGES);
    (is_of_messages && partition.schema == realtime).then_some(partition.name)
}

/// Whether this is the statement with which pg_dump follows each of the backstop's triggers.
pub(super) fn enables_backstop(sql: &[u8]) -> bool {
    let mut c = cursor(sql);
    c.eat("alter table")
        && c.relation().is_some()
        && c.eat("enable always trigger")
        && c.ident().is_some_and(|trigger| trigger.is(BACKSTOP))
        && c.done()
}

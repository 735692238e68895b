//! Which findings a reader of the status page asks for, as the query of its URL says.

use super::{groups::Group, record::Record};
use std::collections::BTreeMap;

const PER_PAGE: usize = 50;

/// What findings can be narrowed by. Its name is a key of the query.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::AsRefStr, strum::EnumString,
)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Field {
    Login,
    Application,
    Database,
    Rule,
}

impl Field {
    fn of(self, record: &Record) -> &str {
        match self {
            Self::Login => &record.role,
            Self::Application => &record.application_name,
            Self::Database => &record.database,
            Self::Rule => record.rule.name(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct View {
    pub filter: BTreeMap<Field, String>,
    /// From 1.
    page: usize,
}

/// One page of the groups that match a view.
pub(super) struct Listing {
    pub groups: Vec<Group>,
    pub matching: usize,
    /// Of all groups, matching or not.
    pub kept: usize,
    pub page: usize,
    pub pages: usize,
}

impl View {
    /// What it does not understand is passed over.
    pub(super) fn parse(query: &str) -> Self {
        let mut filter = BTreeMap::new();
        let mut page = 1;
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            if let Ok(field) = key.parse() {
                filter.insert(field, value.into_owned());
            } else if key == "page" {
                page = value.parse().unwrap_or(1);
            }
        }
        Self { filter, page }
    }

    pub(super) fn list(&self, mut groups: Vec<&Group>) -> Listing {
        let kept = groups.len();
        for (field, value) in &self.filter {
            groups.retain(|group| field.of(&group.latest) == value);
        }
        let pages = groups.len().div_ceil(PER_PAGE).max(1);
        let page = self.page.clamp(1, pages);
        let shown = groups.iter().skip((page - 1) * PER_PAGE).take(PER_PAGE);
        Listing {
            groups: shown.copied().cloned().collect(),
            matching: groups.len(),
            kept,
            page,
            pages,
        }
    }

    pub(super) fn link_with(&self, field: Field, value: &str) -> String {
        let mut filter = self.filter.clone();
        filter.insert(field, value.to_owned());
        link(&filter, 1)
    }

    pub(super) fn link_without(&self, field: &Field) -> String {
        let mut filter = self.filter.clone();
        filter.remove(field);
        link(&filter, 1)
    }

    pub(super) fn link_to_page(&self, page: usize) -> String {
        link(&self.filter, page)
    }
}

/// Relative, so that it holds behind a reverse proxy.
fn link(filter: &BTreeMap<Field, String>, page: usize) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(filter);
    if page > 1 {
        query.append_pair("page", &page.to_string());
    }
    format!("?{}", query.finish())
}

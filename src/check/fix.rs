//! Decides what `--fix` removes, and writes the files without it.

use super::{
    cut::{self, Cut, Lines},
    report::Diagnostic,
    script::Item,
    source::Source,
};
use crate::{
    policy::{Finding, Policy},
    sql::{display, is_word_byte},
};
use anyhow::{Context, Result, ensure};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufWriter, Seek, Write},
    os::unix::fs::{MetadataExt, fchown},
    sync::Arc,
};
use tempfile::NamedTempFile;

/// The cuts for each source, in order. Every source is read before any is changed.
pub(super) fn plan(policy: &Arc<Policy>, sources: &mut [Source]) -> Result<Vec<Vec<Cut>>> {
    for source in &mut *sources {
        if let Some(path) = &source.path {
            ensure!(
                path.is_file(),
                "{} is not a regular file; give it on stdin, as -",
                source.name
            );
        } else {
            io::copy(&mut io::stdin(), source.copy.insert(tempfile::tempfile()?))?;
        }
    }
    let mut plans = sources
        .iter()
        .map(|source| cuts(policy, source))
        .collect::<Result<Vec<_>>>()?;
    let needed = needed_objects(policy, sources, &plans)?;
    plans.iter_mut().for_each(|cuts| {
        cuts.retain(|cut| {
            cut.own_object
                .as_ref()
                .is_none_or(|object| !needed.contains(object))
        })
    });
    Ok(plans)
}

fn own_object(policy: &Policy, finding: &Finding) -> Option<(String, String)> {
    let name = finding.name.filter(|name| {
        !policy
            .configured()
            .any(|schema| schema.name == finding.schema && schema.lists(name))
    })?;
    let first_word = name.bytes().split(|&byte| !is_word_byte(byte)).next()?;
    Some((
        finding.schema.clone(),
        display(first_word).to_ascii_lowercase(),
    ))
}

fn cuts(policy: &Arc<Policy>, source: &Source) -> Result<Vec<Cut>> {
    let (mut cuts, mut copy) = (Vec::<Cut>::new(), None);
    super::judge(policy, source, |item, findings, window, _| {
        match item {
            Item::Statement(statement) => {
                let first = cuts.len();
                for finding in findings {
                    let Some(removable) = finding.removable else {
                        continue;
                    };
                    let (span, own_object) = (
                        cut::extent(statement, removable, window),
                        own_object(policy, &finding),
                    );
                    if cuts.last().is_none_or(|last| last.span != span) {
                        cuts.push(Cut {
                            span,
                            diagnostics: Vec::new(),
                            own_object,
                        });
                    }
                    let marked = statement.locate(finding.span);
                    if let Some(cut) = cuts.last_mut() {
                        cut.diagnostics
                            .push(Diagnostic::new(source, finding, marked, window));
                    }
                }
                if statement.piece.reads_data {
                    copy = (cuts.len() > first).then_some(first);
                }
            }
            Item::Repeats(_) => {}
            Item::Data { span, is_closed } => match copy.take() {
                Some(index) if *is_closed => cuts.push(Cut {
                    span: *span,
                    diagnostics: Vec::new(),
                    own_object: cuts.get(index).and_then(|cut| cut.own_object.clone()),
                }),
                // With no end in sight, the data may be the user's later statements.
                Some(index) if span.len() > 0 => drop(cuts.remove(index)),
                _ => {}
            },
        }
        Ok(())
    })?;
    Ok(cuts)
}

/// The user's own objects in a protected schema that statements which stay refer to, directly or
/// through one another. Removing such a helper would break what calls it.
fn needed_objects(
    policy: &Arc<Policy>,
    sources: &[Source],
    plans: &[Vec<Cut>],
) -> Result<BTreeSet<(String, String)>> {
    let mut by_name = BTreeMap::<&[u8], BTreeSet<&(String, String)>>::new();
    for object in plans
        .iter()
        .flatten()
        .filter_map(|cut| cut.own_object.as_ref())
    {
        by_name
            .entry(object.1.as_bytes())
            .or_default()
            .insert(object);
    }
    // From the object whose statement holds the reference; `None` for a statement that stays.
    let mut references = BTreeMap::<Option<&(String, String)>, BTreeSet<_>>::new();
    for (source, cuts) in sources.iter().zip(plans).filter(|_| !by_name.is_empty()) {
        super::judge(policy, source, |item, findings, window, _| {
            let span = match item {
                Item::Statement(statement) => statement.span(),
                Item::Repeats(span) => *span,
                Item::Data { .. } => return Ok(()),
            };
            let text = window.get(span.start, span.end).to_ascii_lowercase();
            let (mut end, mut previous) = (0, [].as_slice());
            for word in text.split(|&byte| byte == b'$' || !is_word_byte(byte)) {
                end += word.len() + 1;
                let is_call = || {
                    text.get(end - 1..)
                        .and_then(|rest| rest.iter().find(|byte| !matches!(byte, b'"' | b' ')))
                        == Some(&b'(')
                };
                for &object in by_name.get(word).into_iter().flatten() {
                    let is_meant = previous.eq_ignore_ascii_case(object.0.as_bytes())
                        || is_call()
                        || findings
                            .iter()
                            .any(|finding| own_object(policy, finding).as_ref() == Some(object));
                    match cut::holding(cuts, span.start + end - 1 - word.len()) {
                        Some(Cut {
                            own_object: None, ..
                        }) => {}
                        cut if is_meant => drop(
                            references
                                .entry(cut.and_then(|cut| cut.own_object.as_ref()))
                                .or_default()
                                .insert(object),
                        ),
                        _ => {}
                    }
                }
                if !word.is_empty() {
                    previous = word;
                }
            }
            Ok(())
        })?;
    }
    let (mut needed, mut next) = (BTreeSet::new(), vec![None]);
    while let Some(user) = next.pop() {
        for object in references.remove(&user).into_iter().flatten() {
            needed.insert(object.clone());
            next.push(Some(object));
        }
    }
    Ok(needed)
}

/// Writes every new file beside its old one, and only then renames them into place.
pub(super) fn apply(sources: &mut [Source], plans: &[Vec<Cut>]) -> Result<()> {
    let mut renames = Vec::new();
    for (source, cuts) in sources.iter_mut().zip(plans) {
        if let Some(path) = source.path.as_ref().filter(|_| !cuts.is_empty()) {
            let prepare = || {
                // A symbolic link stays one.
                let path = path.canonicalize()?;
                let (new, old) = (
                    NamedTempFile::new_in(path.parent().unwrap_or(&path))?,
                    path.metadata()?,
                );
                write(source, cuts, new.as_file())?;
                // Only root can give a file away; anyone else keeps what they may.
                let _ = fchown(&new, Some(old.uid()), Some(old.gid()));
                new.as_file().set_permissions(old.permissions())?;
                new.as_file().sync_all()?;
                anyhow::Ok((new.into_temp_path(), path))
            };
            renames.push(prepare().with_context(|| format!("cannot rewrite {}", source.name))?);
        } else if source.path.is_none() {
            let mut fixed = tempfile::tempfile()?;
            write(source, cuts, &fixed)?;
            fixed.rewind()?;
            io::copy(source.copy.insert(fixed), &mut io::stdout())?;
            io::stdout().flush()?;
        }
    }
    renames.into_iter().try_for_each(|(new, path)| {
        new.persist(&path)
            .with_context(|| format!("cannot replace {}", path.display()))
    })
}

fn write(source: &Source, cuts: &[Cut], file: &File) -> Result<()> {
    let (mut lines, mut out) = (
        Lines::open(source, cuts)?,
        BufWriter::with_capacity(256 << 10, file),
    );
    let form = lines.form;
    out.write_all(form.mark)?;
    while let Some((_, kept)) = lines.next()? {
        form.write(kept, &mut out)?;
    }
    Ok(out.flush()?)
}

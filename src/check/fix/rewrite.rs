//! Writes each source without its cuts, in the form in which it was saved.

use super::{Edits, lines::Lines, staging::Staging};
use crate::check::source::Source;
use anyhow::{Context, Result};
use std::{
    io::{self, BufWriter, Seek, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};

const BLOCK: usize = 256 << 10;

/// Writes every new file beside its old one, and only then renames them into place. The name of
/// each is added to `changed`, which holds even if this fails.
pub(crate) fn apply(
    sources: &mut [Source],
    plans: &[Edits],
    changed: &mut Vec<String>,
) -> Result<()> {
    let staging = Staging::new()?;
    for (source, plan) in sources.iter_mut().zip(plans) {
        match source.path() {
            None => fix_to_stdout(source, plan)?,
            Some(_) if plan.cuts().is_empty() => {}
            Some(path) => stage(path, source, plan, &staging)
                .with_context(|| format!("cannot rewrite {}", source.name()))?,
        }
    }
    staging.commit(changed)
}

fn stage(path: &Path, source: &Source, plan: &Edits, staging: &Staging) -> Result<()> {
    // A symbolic link stays one.
    let old = path.canonicalize()?;
    let metadata = old.metadata()?;
    let new = staging.add(old, source.name())?;
    write(source, plan, &new)?;
    // Only root can give a file away; anyone else keeps what they may.
    let _ = fchown(&new, Some(metadata.uid()), Some(metadata.gid()));
    new.set_permissions(metadata.permissions())?;
    Ok(new.sync_all()?)
}

/// Afterwards the source reads as fixed, just as a replaced file does.
fn fix_to_stdout(source: &mut Source, plan: &Edits) -> Result<()> {
    let mut fixed = tempfile::tempfile()?;
    write(source, plan, &fixed)?;
    fixed.rewind()?;
    io::copy(&mut fixed, &mut io::stdout())?;
    io::stdout().flush()?;
    source.replace_stdin(fixed);
    Ok(())
}

pub(super) fn write(source: &Source, plan: &Edits, out: impl Write) -> Result<()> {
    let text = source.open()?;
    let mut lines = Lines::new(text.reader, plan);
    let mut out = BufWriter::with_capacity(BLOCK, out);
    out.write_all(text.form.byte_order_mark())?;
    while let Some(line) = lines.next()? {
        text.form.encode(line.kept, &mut out)?;
    }
    Ok(out.flush()?)
}

//! Writes each source without its cuts, in the form in which it was saved.

use super::{Plan, lines::Lines};
use crate::check::source::Source;
use anyhow::{Context, Result};
use std::{
    io::{self, BufWriter, Seek, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};
use tempfile::{NamedTempFile, TempPath};

const BLOCK: usize = 256 << 10;

/// Writes every new file beside its old one, and only then renames them into place.
pub(crate) fn apply(sources: &mut [Source], plans: &[Plan]) -> Result<()> {
    let mut replacements = Vec::new();
    for (source, plan) in sources.iter_mut().zip(plans) {
        match source.path() {
            None => fix_to_stdout(source, plan)?,
            Some(_) if plan.cuts().is_empty() => {}
            Some(path) => {
                let replacement = Replacement::prepare(path, source, plan)
                    .with_context(|| format!("cannot rewrite {}", source.name()))?;
                replacements.push(replacement);
            }
        }
    }
    replacements.into_iter().try_for_each(Replacement::commit)
}

/// A fixed file that is yet to take the old one's place. Dropping it deletes it.
struct Replacement {
    new: TempPath,
    old: PathBuf,
}

impl Replacement {
    fn prepare(path: &Path, source: &Source, plan: &Plan) -> Result<Self> {
        // A symbolic link stays one.
        let old = path.canonicalize()?;
        let new = NamedTempFile::new_in(old.parent().unwrap_or(&old))?;
        let metadata = old.metadata()?;
        write(source, plan, new.as_file())?;
        // Only root can give a file away; anyone else keeps what they may.
        let _ = fchown(&new, Some(metadata.uid()), Some(metadata.gid()));
        new.as_file().set_permissions(metadata.permissions())?;
        new.as_file().sync_all()?;
        Ok(Self {
            new: new.into_temp_path(),
            old,
        })
    }

    fn commit(self) -> Result<()> {
        self.new
            .persist(&self.old)
            .with_context(|| format!("cannot replace {}", self.old.display()))
    }
}

/// Afterwards the source reads as fixed, just as a replaced file does.
fn fix_to_stdout(source: &mut Source, plan: &Plan) -> Result<()> {
    let mut fixed = tempfile::tempfile()?;
    write(source, plan, &fixed)?;
    fixed.rewind()?;
    io::copy(&mut fixed, &mut io::stdout())?;
    io::stdout().flush()?;
    source.replace_stdin(fixed);
    Ok(())
}

pub(super) fn write(source: &Source, plan: &Plan, out: impl Write) -> Result<()> {
    let text = source.open()?;
    let mut lines = Lines::new(text.reader, plan);
    let mut out = BufWriter::with_capacity(BLOCK, out);
    out.write_all(text.form.byte_order_mark())?;
    while let Some(line) = lines.next()? {
        text.form.encode(line.kept, &mut out)?;
    }
    Ok(out.flush()?)
}

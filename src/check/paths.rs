//! Turns the paths on the command line into the sources to check.

use super::source::{RESTORE_FIRST, Source};
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
};
use walkdir::{DirEntry, WalkDir};

/// The files among and under `paths`; those of a directory in name order.
pub(super) fn sources(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            sources.push(Source::stdin());
        } else {
            add(path, &mut sources)?;
        }
    }
    Ok(sources)
}

fn add(path: &Path, sources: &mut Vec<Source>) -> Result<()> {
    let metadata = fs::metadata(path).with_context(|| unreadable(path))?;
    if metadata.is_dir() {
        return add_directory(path, sources);
    }
    sources.push(Source::file(path));
    Ok(())
}

fn add_directory(directory: &Path, sources: &mut Vec<Source>) -> Result<()> {
    refuse_dump(directory)?;
    let entries = WalkDir::new(directory).min_depth(1).sort_by_file_name();
    for entry in entries.into_iter().filter_entry(|entry| !is_hidden(entry)) {
        let entry = entry.map_err(|error| explain(error, directory))?;
        if entry.file_type().is_dir() {
            refuse_dump(entry.path())?;
        } else if is_sql(entry.path()) {
            add(entry.path(), sources)?;
        }
    }
    Ok(())
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b".")
}

fn is_sql(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// A directory-format dump holds no .sql file, so it would pass as clean.
fn refuse_dump(directory: &Path) -> Result<()> {
    ensure!(
        !directory.join("toc.dat").exists(),
        "{} is a directory-format dump; {RESTORE_FIRST}",
        directory.display()
    );
    Ok(())
}

fn explain(error: walkdir::Error, directory: &Path) -> anyhow::Error {
    let advice = unreadable(error.path().unwrap_or(directory));
    let cause = match error.io_error() {
        Some(cause) => cause.to_string(),
        None => error.to_string(),
    };
    anyhow::Error::msg(cause).context(advice)
}

fn unreadable(path: &Path) -> String {
    format!(
        "cannot read {}; check the path and its permissions",
        path.display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_among(files: &[&str]) -> Result<Vec<String>> {
        let root = tempfile::tempdir()?;
        for file in files {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap())?;
            fs::write(path, "")?;
        }
        let prefix = format!("{}/", root.path().display());
        let sources = sources(&[root.path().to_owned()])?;
        let names = sources.iter().map(|s| s.name().replace(&prefix, ""));
        Ok(names.collect())
    }

    #[test]
    fn a_directory_yields_its_visible_sql_files_in_name_order() {
        let files = ["c.sql", "b/z.SQL", "a.sql", "a.md", ".d.sql", ".git/e.sql"];
        assert_eq!(names_among(&files).unwrap(), ["a.sql", "b/z.SQL", "c.sql"]);
    }

    #[test]
    fn a_directory_format_dump_is_refused_at_any_depth() {
        for file in ["toc.dat", "backups/monday/toc.dat"] {
            let error = names_among(&[file]).unwrap_err();
            assert!(error.to_string().contains("directory-format dump"));
        }
    }
}

//! Turns the paths on the command line into the sources to check.

use super::{
    Exclusion,
    source::{Failure, RESTORE_FIRST, Source, unreadable},
};
use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    fs,
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

/// How many of the entries that were passed over a warning names.
const NAMED_IN_WARNING: usize = 10;

#[derive(Default)]
pub(super) struct Found {
    /// Each file once, where it was first reached; those of a directory in name order.
    pub sources: Vec<Source>,
    /// The directories that could not be searched.
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
}

/// The files among and under `paths`.
pub(super) fn find(paths: &[PathBuf], exclusions: &[Exclusion]) -> Found {
    let mut search = Search {
        exclusions,
        found: Found::default(),
        indexes: HashMap::new(),
    };
    for path in paths {
        if path == Path::new("-") {
            search.found.sources.push(Source::stdin());
        } else if path.is_dir() {
            search.directory(path);
        } else {
            search.file(path);
        }
    }
    search.found
}

struct Search<'a> {
    exclusions: &'a [Exclusion],
    found: Found,
    /// Each file's place among the sources, by its real path.
    indexes: HashMap<PathBuf, usize>,
}

impl Search<'_> {
    fn directory(&mut self, directory: &Path) {
        let walk = Walk::under(directory);
        if walk.files.is_empty() && walk.failures.is_empty() {
            let warning = nothing_found(directory, &walk.passed_over);
            self.found.warnings.push(warning);
        }
        for file in &walk.files {
            self.file(file);
        }
        let failures = walk.failures.into_iter();
        let failures = failures.filter(|(path, _)| !is_excluded(self.exclusions, path));
        let failures = failures.map(|(path, cause)| Failure::of_path(&path, cause));
        self.found.failures.extend(failures);
    }

    fn file(&mut self, path: &Path) {
        // A pipe has no real path, and a file that is missing fails when it is opened.
        let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let sources = &mut self.found.sources;
        let index = match self.indexes.entry(real) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                sources.push(Source::file(path));
                *new.insert(sources.len() - 1)
            }
        };
        if is_excluded(self.exclusions, path)
            && let Some(source) = sources.get_mut(index)
        {
            source.exclude();
        }
    }
}

fn is_excluded(exclusions: &[Exclusion], path: &Path) -> bool {
    exclusions.iter().any(|exclusion| exclusion.covers(path))
}

/// What is under one directory, following symbolic links.
#[derive(Default)]
struct Walk {
    files: Vec<PathBuf>,
    passed_over: Vec<PathBuf>,
    failures: Vec<(PathBuf, String)>,
}

impl Walk {
    fn under(root: &Path) -> Self {
        let mut walk = Self::default();
        // Links may lead to one directory many times.
        let mut entered = HashSet::new();
        let mut entries = WalkDir::new(root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter();
        while let Some(entry) = entries.next() {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {
                    let is_new = entered.insert(fs::canonicalize(entry.path()).ok());
                    if !is_new || !walk.enters(entry.path(), root) {
                        entries.skip_current_dir();
                    }
                }
                Ok(entry) => walk.file(entry.into_path()),
                Err(error) => match (error.path(), error.io_error()) {
                    (Some(path), Some(_)) if path.is_symlink() && !path.is_dir() => {
                        walk.file(path.to_owned());
                    }
                    (path, Some(cause)) => {
                        let path = path.unwrap_or(root).to_owned();
                        walk.failures.push((path, unreadable(cause)));
                    }
                    // A link that leads in a circle.
                    (_, None) => {}
                },
            }
        }
        walk
    }

    fn enters(&mut self, directory: &Path, root: &Path) -> bool {
        if directory != root && is_hidden(directory) {
            self.passed_over.push(directory.to_owned());
            return false;
        }
        // Such a dump holds no .sql file, so it would pass as clean.
        if directory.join("toc.dat").exists() {
            let cause = format!("this is a directory-format dump; {RESTORE_FIRST}");
            self.failures.push((directory.to_owned(), cause));
            return false;
        }
        true
    }

    fn file(&mut self, path: PathBuf) {
        if is_sql(&path) && !is_hidden(&path) {
            self.files.push(path);
        } else {
            self.passed_over.push(path);
        }
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_sql(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

fn nothing_found(directory: &Path, passed_over: &[PathBuf]) -> String {
    let warning = format!("found no .sql file in {}", directory.display());
    if passed_over.is_empty() {
        return warning;
    }
    let names: Vec<_> = passed_over
        .iter()
        .take(NAMED_IN_WARNING)
        .map(|path| path.strip_prefix(directory).unwrap_or(path))
        .map(Path::to_string_lossy)
        .collect();
    let more = match passed_over.len() - names.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    format!(
        "{warning}; passed over {}{more}. To check such a file, name it",
        names.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found_among(files: &[&str]) -> (Found, String) {
        let root = tempfile::tempdir().unwrap();
        for file in files {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let prefix = format!("{}/", root.path().display());
        (find(&[root.path().to_owned()], &[]), prefix)
    }

    #[test]
    fn a_directory_yields_its_visible_sql_files_in_name_order() {
        let files = ["c.sql", "b/z.SQL", "a.sql", "a.md", ".d.sql", ".git/e.sql"];
        let (found, prefix) = found_among(&files);
        let names = found.sources.iter().map(|s| s.name().replace(&prefix, ""));
        assert_eq!(names.collect::<Vec<_>>(), ["a.sql", "b/z.SQL", "c.sql"]);
    }

    #[test]
    fn a_directory_format_dump_is_refused_at_any_depth() {
        for file in ["toc.dat", "backups/monday/toc.dat"] {
            let (found, _) = found_among(&[file]);
            assert!(found.failures[0].message.contains("directory-format dump"));
        }
    }

    #[test]
    fn a_warning_counts_what_it_has_no_room_to_name() {
        let passed_over = vec![PathBuf::from("d/a.txt"); NAMED_IN_WARNING + 2];
        let warning = nothing_found(Path::new("d"), &passed_over);
        assert!(warning.contains(", a.txt and 2 more."), "{warning}");
    }
}

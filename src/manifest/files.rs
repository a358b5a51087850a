//! Finds the files that a path stands for, and reads their objects.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::encoding::decode;
use super::object::Manifest;
use super::yaml;
use crate::model::problem::Problem;

const MIB: u64 = 1024 * 1024;

/// How much one input may hold.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: u64,
    /// Values, counting those that aliases repeat.
    pub values: usize,
}

impl Limits {
    pub const MANIFEST: Self = Self { bytes: 4 * MIB, values: 100_000 };
    /// A dump for `--sandbox`, which has the Machines too.
    pub const DUMP: Self = Self { bytes: 256 * MIB, values: 10_000_000 };
}

/// The objects of a file, of the manifests in a directory, or of standard input for `-`.
pub fn read(path: &Path, limits: Limits) -> Result<Vec<Manifest>, Problem> {
    if path == Path::new("-") {
        return read_from("standard input", std::io::stdin(), limits);
    }
    let files = if path.is_dir() {
        manifest_files_in(path).map_err(|error| unreadable(path.display(), &error))?
    } else {
        vec![path.to_owned()]
    };
    let mut manifests = Vec::new();
    for file in &files {
        let source = File::open(file).map_err(|error| unreadable(file.display(), &error))?;
        manifests.extend(read_from(&file.display().to_string(), source, limits)?);
    }
    Ok(manifests)
}

/// The YAML and JSON files of a directory, in the order of their names.
fn manifest_files_in(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let file = entry?.path();
        let extension = file.extension().unwrap_or_default();
        if file.is_file() && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

pub fn read_from(file: &str, source: impl Read, limits: Limits) -> Result<Vec<Manifest>, Problem> {
    let mut bytes = Vec::new();
    source.take(limits.bytes + 1).read_to_end(&mut bytes).map_err(|error| unreadable(file, &error))?;
    if bytes.len() as u64 > limits.bytes {
        return Err(Problem::new(format!("{file} is larger than the limit of {} MiB", limits.bytes / MIB)));
    }
    let invalid = |error: yaml::Error| Problem::new(format!("{file}:{}: {}", error.line, error.message));
    let text = decode(&bytes).map_err(invalid)?;
    let mut manifests = Vec::new();
    for document in yaml::parse(&text, limits.values).map_err(invalid)? {
        manifests.extend(Manifest::all_in(document, file)?);
    }
    Ok(manifests)
}

fn unreadable(file: impl std::fmt::Display, error: &std::io::Error) -> Problem {
    Problem::new(format!("cannot read {file}: {error}"))
}

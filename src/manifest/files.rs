//! Finds the files that a path stands for, and reads their objects.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::encoding::decode;
use super::object::Manifest;
use super::yaml;
use crate::model::objects::meta::items;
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
    /// A dump for `--sandbox`, which has the Machines too. Reading the largest takes about 1 GiB of memory.
    pub const DUMP: Self = Self { bytes: 48 * MIB, values: 2_000_000 };
    /// An operator of a whole landscape has a thousand contexts, each with its certificates.
    pub const KUBECONFIG: Self = Self { bytes: 16 * MIB, values: 200_000 };

    /// Reads the source to its end, or says that it has more than is allowed.
    pub fn read(self, source: impl Read) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take(self.bytes + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > self.bytes { Err(self.exceeded()) } else { Ok(bytes) }
    }

    pub fn exceeded(self) -> std::io::Error {
        std::io::Error::other(format!("it is larger than the limit of {} MiB", self.bytes / MIB))
    }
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
    // The files of a directory are one input.
    let size: u64 = files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum();
    if size > limits.bytes {
        return Err(unreadable(path.display(), &limits.exceeded()));
    }
    let mut manifests: Vec<Manifest> = Vec::new();
    let mut values = 0;
    for file in &files {
        let source = File::open(file).map_err(|error| unreadable(file.display(), &error))?;
        let read = read_from(&file.display().to_string(), source, limits)?;
        values += read.iter().map(|manifest| count_values(&manifest.json)).sum::<usize>();
        if values > limits.values {
            return Err(Problem::new(format!("{} is past the limit of {} values", path.display(), limits.values)));
        }
        manifests.extend(read);
    }
    Ok(manifests)
}

fn count_values(value: &Value) -> usize {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    1 + fields.chain(items(value)).map(count_values).sum::<usize>()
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
    let bytes = limits.read(source).map_err(|error| unreadable(file, &error))?;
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

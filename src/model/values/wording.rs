//! What the declaration of a flag says besides its help.

use clap::builder::ArgExt;

/// `-h` shows a flag under a heading only if it has these words, which fit one line and state no default.
#[derive(Clone, Debug)]
pub struct Brief(pub &'static str);

/// The commands whose default is not the one in the flag's help, each with its own in words.
#[derive(Clone, Debug)]
pub struct Defaults(pub &'static [(&'static str, &'static str)]);

impl ArgExt for Brief {}

impl ArgExt for Defaults {}

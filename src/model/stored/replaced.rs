//! The names that `replace` has been given, by which it knows a finished command from a typo.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::format;
use crate::model::objects::template::stable_hash;
use crate::model::objects::{Machine, Meta, keys};

const VERSION: u64 = 1;
/// A machine has two names, so this is the last 500 machines, in 11 KB at most.
const NAMES_KEPT: usize = 1000;
pub const MOST_BYTES: usize = NAMES_KEPT * 11 + 64;

#[derive(Serialize, Deserialize)]
pub struct Replaced {
    version: u64,
    /// The hashes of the names of Machines and of their Nodes, oldest first.
    names: Vec<u32>,
}

impl Replaced {
    /// What the pool's annotation says, or `None` if it cannot be read and so has to be left as it is.
    pub fn of(pool: &Meta) -> Option<Self> {
        match pool.annotation(keys::REPLACED) {
            Some(text) => format::open(text, VERSION).ok(),
            None => Some(Self { version: VERSION, names: Vec::new() }),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(&stable_hash(&[name]))
    }

    pub fn add(&mut self, machine: &Machine) {
        for name in [machine.name()].into_iter().chain(machine.node()) {
            if !self.has(name) {
                self.names.push(stable_hash(&[name]));
            }
        }
        self.names.drain(..self.names.len().saturating_sub(NAMES_KEPT));
    }

    pub fn encode(&self) -> String {
        json!(self).to_string()
    }
}

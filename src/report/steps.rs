//! The words for a scaling step, which a run and its preview share.

use crate::model::event::Scaled;

pub fn describe(Scaled { machine_set, from, to }: &Scaled) -> String {
    format!("{} {machine_set} from {from} to {to}", if to > from { "up" } else { "down" })
}

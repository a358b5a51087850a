//! The arithmetic of the ceiling and the floor. It knows of no strategy, no kind of pool and no gate.
//!
//! A machine is *serving* when it is Running and not on its way out. It is *proven* when it has also passed the gates.

use crate::model::values::Bounds;

/// Which serving machines a cut may take. It may always take those that are not serving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MayTake {
    NotServing,
    /// Unproven ones, as long as the pool's whole size stays serving.
    UnprovenSurplus,
    /// Unproven ones, down to the floor.
    Unproven,
    /// Proven ones too, as long as the proven machines that are left make up the floor.
    Any,
}

/// A number of serving machines, and how many of those are proven.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Serving {
    pub all: u32,
    pub proven: u32,
}

/// What a cut may still cost. There is no way to make one that reaches below the floor.
#[derive(Clone, Copy, Debug)]
pub struct Allowance(Serving);

impl Allowance {
    /// With a floor of 8 and 10 machines serving, 9 of them proven, `Any` may take 10 - 8 = 2 machines, of which
    /// 9 - 8 = 1 may be proven. `Unproven` may take 2 as well, but no proven one.
    pub fn new(bounds: Bounds, serving: Serving, may_take: MayTake) -> Self {
        let above_floor = serving.all.saturating_sub(bounds.floor);
        Self(match may_take {
            MayTake::NotServing => Serving::default(),
            MayTake::UnprovenSurplus => Serving { all: serving.all.saturating_sub(bounds.desired), proven: 0 },
            MayTake::Unproven => Serving { all: above_floor, proven: 0 },
            MayTake::Any => Serving { all: above_floor, proven: serving.proven.saturating_sub(bounds.floor) },
        })
    }

    /// Takes the cost out of the allowance, or returns false if it does not fit.
    pub fn spend(&mut self, cost: Serving) -> bool {
        let left = &mut self.0;
        let fits = cost.all <= left.all && cost.proven <= left.proven;
        if fits {
            left.all -= cost.all;
            left.proven -= cost.proven;
        }
        fits
    }
}

/// What one set counts for against the ceiling.
pub struct SetSize {
    pub replicas: u32,
    pub living: u32,
    /// The terminating machines, if they count.
    pub terminating: u32,
}

/// How many machines may be added before the ceiling is reached.
///
/// Under a ceiling of 12, a set of 8 replicas that still has 9 living machines and 1 terminating counts for 9 + 1. A
/// set of 1 replica whose machine has yet to be made counts for 1. That leaves room for 12 - 11 = 1.
pub fn room(bounds: Bounds, sets: impl Iterator<Item = SetSize>) -> u32 {
    let taken: u64 = sets.map(|set| u64::from(set.replicas.max(set.living)) + u64::from(set.terminating)).sum();
    u64::from(bounds.ceiling).saturating_sub(taken) as u32
}

/// How many old replicas the new machines make up for, whether those old ones are healthy or not.
///
/// With a floor of 9, 8 old replicas and 3 proven new machines, 8 + 3 - 9 = 2 old replicas may go.
pub fn replaced(bounds: Bounds, old_replicas: u32, proven_new: u32) -> u32 {
    old_replicas.saturating_add(proven_new).saturating_sub(bounds.floor).min(old_replicas)
}

/// How many old replicas have to go for a target of this size to fit under the ceiling.
///
/// With a ceiling of 10, 10 old replicas and a canary of 2, that is 10 + 2 - 10 = 2.
pub fn in_the_way(bounds: Bounds, old_replicas: u32, target_size: u32) -> u32 {
    old_replicas.saturating_add(target_size).saturating_sub(bounds.ceiling)
}

/// A set that has to share in a shrink.
pub struct Sharer {
    pub replicas: u32,
    /// The pool's ceiling when the set was last scaled, if that is known.
    pub ceiling_then: Option<u32>,
}

/// Shares an excess over the ceiling among sets, which come largest first. Each keeps its share of the ceiling.
///
/// Sets of 8 and 4 were scaled under a ceiling of 12, which has fallen to 6. They keep 8 × 6 / 12 = 4 and
/// 4 × 6 / 12 = 2, so the cuts are 4 and 2. Shares are rounded to the nearest, and the largest set takes what is left.
pub fn proportional_cuts(bounds: Bounds, excess: u32, sets: impl Iterator<Item = Sharer>) -> Vec<u32> {
    let ceiling = u128::from(bounds.ceiling);
    let mut left = excess;
    let mut cuts = Vec::new();
    for set in sets {
        let replicas = u128::from(set.replicas);
        let ceiling_then = set.ceiling_then.map_or(ceiling + u128::from(excess), u128::from);
        let kept = (2 * replicas * ceiling + ceiling_then) / (2 * ceiling_then);
        let cut = (replicas.saturating_sub(kept) as u32).min(left);
        left -= cut;
        cuts.push(cut);
    }
    if let Some(largest) = cuts.first_mut() {
        *largest += left;
    }
    cuts
}

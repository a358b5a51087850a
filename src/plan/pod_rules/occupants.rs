//! The rules for a whole machine: which Pods have to leave it, and what stands in their way.

use super::may_be_surged;
use super::obstacle::{Effect, Obstacle};
use super::rules::{gravest_obstacle, obstacles};
use crate::model::objects::{Machine, Node};
use crate::model::pods::{Pod, Pods};
use crate::model::pool::Snapshot;
use crate::model::problem::list_some;
use crate::model::values::Time;

const NAMES_SHOWN: usize = 3;

/// What is on one machine's Node.
#[derive(Clone, Copy)]
pub struct Occupants<'a> {
    pub node: Option<&'a Node>,
    pods: &'a Pods,
    now: Time,
}

impl<'a> Occupants<'a> {
    pub fn of(machine: &Machine, nodes: &'a Snapshot, pods: &'a Pods, now: Time) -> Self {
        Self { node: nodes.node_of(machine), pods, now }
    }

    /// A Node that is gone or dead ends no Pod, so its machine is left to MCM's forced drain.
    pub fn is_beyond_draining(self) -> bool {
        self.node.is_none_or(|node| node.is_dead(self.now))
    }

    /// Until when a Node that is not Ready is given to come back.
    pub fn falters_until(self) -> Option<Time> {
        self.node?.dead_from().filter(|dead_from| *dead_from > self.now)
    }

    /// The Pods that a drain has to wait for, terminating ones included.
    pub fn to_move(self) -> impl Iterator<Item = &'a Pod> + Clone {
        let living_node = self.node.filter(|_| !self.is_beyond_draining());
        living_node.into_iter().flat_map(move |node| self.pods.to_move(&node.meta.name))
    }

    /// A claim whose data would go with the machine. Its Pod may be away, and its Node may yet come back.
    pub fn local_claim(self) -> Option<&'a str> {
        self.pods.storage.claims_on(self.node?).next()
    }

    /// Whether the machine can go, as far as what is on it is concerned.
    pub fn is_empty(self) -> bool {
        self.to_move().next().is_none() && self.local_claim().is_none()
    }

    pub fn gravest_obstacle(self) -> Option<Obstacle<'a>> {
        let of_pods = self.to_move().filter_map(|pod| gravest_obstacle(self.pods, pod, self.now));
        let of_node = self.local_claim().map(Obstacle::LocalData);
        of_node.into_iter().chain(of_pods).max_by_key(|obstacle| obstacle.effect())
    }

    pub fn effect(self) -> Option<Effect> {
        self.gravest_obstacle().map(Obstacle::effect)
    }

    /// Whether the machine cannot be drained until a person or an operator changes something.
    pub fn is_undrainable(self) -> bool {
        self.gravest_obstacle().is_some_and(Obstacle::is_lasting)
    }

    /// Whether surging its Pods would remove every grave obstacle.
    pub fn is_freed_by_surging(self, will_be_surged: impl Fn(&Pod) -> bool) -> bool {
        let is_grave =
            |pod: &&Pod| obstacles(self.pods, pod, self.now).any(|obstacle| obstacle.effect() >= Effect::Stuck);
        let is_freed = |pod: &Pod| pod.is_out() || may_be_surged(self.pods, pod, self.now) && will_be_surged(pod);
        self.local_claim().is_none() && self.to_move().filter(is_grave).all(is_freed)
    }

    /// The gravest obstacle, with the Pods that meet it.
    pub fn obstacle_in_words(self) -> Option<String> {
        let obstacle = self.gravest_obstacle()?;
        let meets_it = |pod: &&Pod| obstacles(self.pods, pod, self.now).any(|own| own == obstacle);
        let names = list_some(self.to_move().filter(meets_it).map(Pod::name), NAMES_SHOWN);
        Some(match obstacle {
            Obstacle::LocalData(claim) if names.is_empty() => format!("the claim {claim} is on a volume of this Node"),
            Obstacle::Overstays => format!("{obstacle} {names}, which is stuck Terminating"),
            _ => format!("{obstacle} {names}"),
        })
    }
}

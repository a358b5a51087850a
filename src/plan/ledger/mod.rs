//! The ledger of moved Pods: for each workload that a drain has taken Pods from, what has become of those made since.
//!
//! It is worked out for each plan from the record and the Pods as they are, so no evidence lives in memory alone.

mod account;
pub mod words;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::model::objects::Machine;
use crate::model::pods::{Pod, Pods, WorkloadId};
use crate::model::pool::{PoolView, Snapshot};
use crate::model::stored::record::{Displacement, Record};
use crate::model::values::Time;
use crate::plan::forecast::{NewNode, Question, Refusal};
use crate::plan::run::Surroundings;

pub use self::account::{Account, MovedPod, Whereabouts};

pub struct Ledger<'a> {
    accounts: BTreeMap<WorkloadId, Account<'a>>,
}

/// What an account is worked out from.
struct Sources<'a> {
    question: Question<'a>,
    /// The Nodes of the pool, each with whether the rollout has brought it.
    is_new_by_node: HashMap<&'a str, bool>,
    empty_new_node: OnceCell<NewNode>,
    /// On the way back the class is proven already.
    trusts_class: bool,
}

impl<'a> Ledger<'a> {
    pub fn of(view: &'a PoolView<'a>, record: &'a Record, nodes: &'a Snapshot, pods: &'a Pods, now: Time) -> Self {
        if record.displaced.is_empty() {
            return Self { accounts: BTreeMap::new() };
        }
        let mut is_new_by_node = HashMap::new();
        for &set in &view.sets {
            // A bystander of a `replace` is neither new nor on its way out.
            let machines = set.members.all().filter(|machine| record.is_abort() || !record.is_bystander(machine));
            is_new_by_node.extend(machines.filter_map(Machine::node).map(|node| (node, view.is_target(set))));
        }
        let sources = Sources {
            question: Question { view, record: Some(record), class: &Value::Null, nodes, pods, now },
            is_new_by_node,
            empty_new_node: OnceCell::new(),
            trusts_class: record.is_abort(),
        };
        let account = |(id, noted): (&WorkloadId, &Displacement)| (*id, Account::of(*id, *noted, &sources));
        Self { accounts: record.displaced.iter().map(account).collect() }
    }

    /// The ledger of the pool's own rollout, as far as the Pods were last seen.
    pub fn last_seen(view: &'a PoolView<'a>, around: Surroundings<'a>, now: Time) -> Option<Self> {
        let (nodes, pods) = around.last_seen()?;
        Some(Self::of(view, view.record?, nodes, pods, now))
    }

    pub fn account(&self, workload: WorkloadId) -> Option<&Account<'a>> {
        self.accounts.get(&workload)
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account<'a>> + Clone {
        self.accounts.values()
    }

    pub fn short_accounts(&self) -> impl Iterator<Item = &Account<'a>> + Clone {
        self.accounts().filter(|account| account.is_short())
    }

    pub fn is_short(&self, workload: WorkloadId) -> bool {
        self.account(workload).is_some_and(Account::is_short)
    }

    pub fn is_complete(&self) -> bool {
        self.short_accounts().next().is_none()
    }

    /// Whether any moved Pod is steady on a new Node.
    pub fn has_evidence(&self) -> bool {
        self.accounts().any(|account| account.has_steady_pod_on_new_node)
    }

    /// Whether a workload lacks Pods for a cause that lies with the new Nodes.
    pub fn speaks_against_class(&self) -> bool {
        self.short_accounts().any(Account::speaks_against_class)
    }
}

impl<'a> Sources<'a> {
    fn whereabouts(&self, pod: &Pod) -> Whereabouts {
        match self.is_new_by_node.get(&*pod.node) {
            Some(true) => Whereabouts::NewNode,
            Some(false) => Whereabouts::OldNode,
            None if pod.node.is_empty() => Whereabouts::NoNode,
            None => Whereabouts::Elsewhere,
        }
    }

    fn refusal_of(&self, pod: &'a Pod) -> Option<String> {
        let empty_new_node = self.empty_new_node.get_or_init(|| NewNode::of(&self.question));
        empty_new_node.refusal(pod).map(Refusal::in_words)
    }
}

//! Single plans, and whole sequences of steps.
//!
//! The step sequences are from the table that tested kubectl's rolling updater (The Kubernetes Authors, Apache-2.0).

use std::time::Duration;

use serde_json::{Value, json};

use mcmctl::testkit::model::event::{Event, Scaled};
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::object::Object;
use mcmctl::testkit::model::pool::id::{PoolId, PoolKind};
use mcmctl::testkit::model::pool::snapshot::Snapshot;
use mcmctl::testkit::model::pool::view::PoolView;
use mcmctl::testkit::model::values::bound::{Amount, Bounds};
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::plan::goal::{Goal, Intent};
use mcmctl::testkit::plan::run::memory::Memory;
use mcmctl::testkit::plan::run::surroundings::Surroundings;
use mcmctl::testkit::plan::step::Action;
use mcmctl::testkit::plan::{Next, plan};
use mcmctl::testkit::sandbox::fleet::{Builder, Stage, rolling};
use mcmctl::testkit::sandbox::server::store::Store;

/// The old set keeps its size in this round.
const STAYS: u32 = u32::MAX;

/// Old, new and desired sizes; surge and unavailable; floor and ceiling; the new set's sizes in turn; and for each
/// round the old and new machines that are ready, with the old set's size afterwards.
type Sequence = ([u32; 3], [&'static str; 2], [u32; 2], &'static [u32], &'static [(u32, u32, u32)]);

#[rustfmt::skip]
const SEQUENCES: &[Sequence] = &[
    ([10, 0, 10], ["0%", "30%"], [7, 10], &[3, 6, 9, 10], &[(10, 0, 7), (7, 3, 4), (4, 6, 1), (1, 9, 0)]),
    ([10, 0, 10], ["0%", "30%"], [7, 10], &[3, 4, 7, 10], &[(10, 0, 7), (7, 0, STAYS), (7, 1, 6), (6, 4, 3), (3, 7, 0)]),
    ([7, 0, 10], ["0%", "30%"], [7, 10], &[3, 6, 9, 10], &[(7, 0, STAYS), (7, 3, 4), (4, 6, 1), (1, 9, 0)]),
    ([10, 0, 10], ["30%", "0%"], [10, 13], &[3, 6, 9, 10], &[(10, 3, 7), (7, 6, 4), (4, 9, 1), (1, 10, 0)]),
    ([10, 0, 10], ["30%", "0%"], [10, 13], &[3, 4, 6, 9, 10], &[(10, 0, STAYS), (10, 1, 9), (9, 3, 7), (7, 6, 4), (4, 9, 1), (1, 9, STAYS), (1, 10, 0)]),
    ([10, 0, 10], ["20%", "10%"], [9, 12], &[2, 5, 8, 10], &[(10, 2, 7), (7, 5, 4), (4, 8, 1), (1, 10, 0)]),
    ([10, 2, 10], ["20%", "10%"], [9, 12], &[5, 8, 10], &[(10, 2, 7), (7, 5, 4), (4, 8, 1), (1, 10, 0)]),
    ([10, 0, 10], ["100%", "0%"], [10, 20], &[10], &[(10, 10, 0)]),
    ([10, 0, 10], ["0%", "100%"], [0, 10], &[10], &[(10, 0, 0)]),
    ([1, 0, 1], ["25%", "25%"], [1, 2], &[1], &[(1, 0, STAYS), (1, 1, 0)]),
    ([1, 0, 1], ["10%", "0%"], [1, 2], &[1], &[(1, 0, STAYS), (1, 1, 0)]),
    ([3, 0, 3], ["1", "0"], [3, 4], &[1, 2, 3], &[(3, 1, 2), (2, 2, 1), (1, 3, 0)]),
    ([6, 5, 10], ["20%", "0%"], [10, 12], &[6, 8, 10], &[(6, 6, 4), (4, 8, 2), (1, 10, 0)]),
    ([3, 0, 0], ["1", "1"], [0, 1], &[], &[(3, 0, 0)]),
    ([3, 0, 0], ["10%", "10%"], [0, 0], &[], &[(3, 0, 0)]),
    ([2, 0, 2], ["0", "1"], [1, 2], &[1, 2], &[(1, 0, 1), (1, 1, 0)]),
    ([1, 0, 2], ["25%", "25%"], [2, 3], &[2], &[(1, 2, 0)]),
    ([2, 0, 2], ["1%", "25%"], [2, 3], &[1, 2], &[(2, 1, 1), (1, 2, 0)]),
];

/// A pool in mid-rollout from `v1` to `v2`, and the planner that takes it over.
struct Desk {
    store: Store,
    memory: Memory,
    now: Time,
}

impl Desk {
    fn new([old, new, desired]: [u32; 3], [surge, unavailable]: [Amount; 2]) -> Self {
        let now = Time::default() + Duration::from_secs(1_000_000);
        let stage = |class, replicas, age| Stage { class, replicas, cause: None, age: Duration::from_secs(age) };
        let mut builder = Builder::new(now);
        let stages = [stage("v1", old, 2000), stage("v2", new, 1000)];
        builder.deployment("pool", desired, &rolling(json!(surge), json!(unavailable)), &stages);
        let mut desk = Self { store: builder.store, memory: Memory::default(), now };
        let conditions = json!([{"type": "Progressing", "reason": "MachineSetUpdated"}]);
        desk.change(Kind::Deployment, |pool| pool["status"]["conditions"] = conditions.clone());
        desk
    }

    fn change(&mut self, kind: Kind, mut edit: impl FnMut(&mut Value)) {
        for mut object in self.store.shared(kind).map(|object| (**object).clone()).collect::<Vec<_>>() {
            edit(&mut object);
            self.store.load(kind, object, self.now);
        }
    }

    /// Applies the planner's writes up to its next scaling step, unless it waits first.
    fn step(&mut self) -> Option<Scaled> {
        let (mut goal, id) = (Goal::new(Intent::Class("v2".to_owned())), PoolId::new(PoolKind::Deployment, "pool"));
        // kubectl drained nothing, and its steps are the subject here.
        goal.options.drain = Some(false);
        let mut snapshot = Snapshot::default();
        loop {
            for kind in [Kind::Deployment, Kind::Set, Kind::Machine] {
                for object in self.store.shared(kind).map(|object| &**object) {
                    snapshot.update(kind, Object::decode(kind, object).unwrap(), self.now);
                }
            }
            let view = PoolView::of(&snapshot, &id);
            match plan(&goal, view.as_ref(), Surroundings::default(), &mut self.memory, self.now).next {
                Next::Act(Action::Write(request, event), _) => {
                    self.store.apply(&request, self.now).unwrap();
                    if let Some(Event::Scale(step)) = event {
                        return Some(step);
                    }
                }
                Next::Act(Action::List, _) => self.memory.pool_was_listed(),
                Next::Wait(_) | Next::End(_) => return None,
                _ => {}
            }
        }
    }
}

/// The planner's first scaling step in a pool of these sizes and this readiness.
fn first_step(sizes: [u32; 3], amounts: [Amount; 2], mut ready: [u32; 2]) -> Option<Scaled> {
    let mut desk = Desk::new(sizes, amounts);
    desk.change(Kind::Machine, |machine| {
        let left = &mut ready[usize::from(machine["spec"]["class"]["name"] == "v2")];
        if *left == 0 {
            machine["status"]["currentStatus"]["phase"] = json!("Pending");
        }
        *left = left.saturating_sub(1);
    });
    desk.step()
}

#[test]
fn takes_the_same_steps_as_kubectl() {
    for (row, &([mut old, mut new, desired], amounts, [floor, ceiling], ups, downs)) in SEQUENCES.iter().enumerate() {
        let amounts: [Amount; 2] = amounts.map(|amount| amount.parse().unwrap());
        assert_eq!(Bounds::new(desired, amounts[0], amounts[1]), Bounds { desired, floor, ceiling }, "row {row}");
        let (mut grown, mut rounds) = (Vec::new(), downs.iter());
        loop {
            if let Some(step) = first_step([old, new, desired], amounts, [old, 0]).filter(|step| step.to > step.from) {
                new = step.to;
                grown.push(new);
            }
            let Some(&(old_ready, new_ready, expected)) = rounds.next() else { break };
            let step = first_step([old, new, desired], amounts, [old_ready, new_ready]);
            assert_eq!(step.map_or(STAYS, |step| step.to), expected, "row {row}, at {old} old and {new} new");
            old = old.min(expected);
        }
        assert_eq!((grown.as_slice(), old, new), (ups, 0, desired), "row {row}");
    }
}

/// The controller may have created the missing machine before it saw the step.
#[test]
fn the_room_of_a_missing_machine_is_not_used_until_the_controller_has_seen_it_go() {
    let mut desk = Desk::new([2, 0, 3], ["0", "1"].map(|amount| amount.parse().unwrap()));
    desk.change(Kind::Set, |set| {
        if set["spec"]["replicas"] == 2 {
            set["spec"]["replicas"] = json!(3);
        }
    });
    let sizes = |step: Scaled| (step.from, step.to);
    assert_eq!(desk.step().map(sizes), Some((3, 2)));
    assert_eq!(desk.step().map(sizes), None);
    desk.change(Kind::Set, |set| set["status"]["observedGeneration"] = set["metadata"]["generation"].clone());
    assert_eq!(desk.step().map(sizes), Some((0, 1)));
}

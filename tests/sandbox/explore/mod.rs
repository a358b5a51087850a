//! Explores every interleaving of the real planner with the controller models, for small pools.
//!
//! Beside the rollout itself there is one late watch (each kind's in turn), one machine failure, one resize and any
//! number of crashes. The bounds are checked at every write, and the end must be reachable from every state. That
//! second property needs the whole graph, which is why this is a plain search and not a model-checking crate.
//! `MCMCTL_EXPLORE` sets the largest pool, and `MCMCTL_EXPLORE_FROM` the smallest.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;
use std::rc::Rc;

use mcmctl::testkit::model::event::Verdict;
use mcmctl::testkit::model::objects::keys;
use mcmctl::testkit::model::objects::kind::Kind;
use mcmctl::testkit::model::objects::machine::Machine;
use mcmctl::testkit::model::objects::object::Object;
use mcmctl::testkit::model::objects::pool_object::PoolObject;
use mcmctl::testkit::model::pool::id::{PoolId, PoolKind};
use mcmctl::testkit::model::pool::snapshot::Snapshot;
use mcmctl::testkit::model::pool::view::PoolView;
use mcmctl::testkit::model::request::{Request, Verb};
use mcmctl::testkit::model::values::time::Time;
use mcmctl::testkit::plan::goal::{Goal, Intent};
use mcmctl::testkit::plan::run::memory::{FenceBySet, Fences, Memory, Start};
use mcmctl::testkit::plan::run::progress_clock::ProgressClock;
use mcmctl::testkit::plan::run::surroundings::Surroundings;
use mcmctl::testkit::plan::step::Action;
use mcmctl::testkit::plan::{Next, plan};
use mcmctl::testkit::sandbox::cloud::phase_patch;
use mcmctl::testkit::sandbox::controllers::{deployment_controller, set_controller};
use mcmctl::testkit::sandbox::fleet::{Builder, rolling};
use mcmctl::testkit::sandbox::server::store::Store;
use serde_json::{Value, json};

use crate::size;
use crate::world::referee::objects;
use crate::world::referee::{self, Terms, class};
use crate::world::{epoch, stage};

const KINDS: [Kind; 3] = [Kind::Deployment, Kind::Set, Kind::Machine];

#[derive(Clone)]
struct State {
    store: Rc<Store>,
    truth: Rc<Snapshot>,
    /// What the client has seen. The late kind catches up at any time, and the others at once.
    view: Rc<Snapshot>,
    late: Kind,
    memory: Memory,
    may_fail: bool,
    may_resize: bool,
    /// Counts the crashes, and names the run.
    run: u32,
    /// The failure, or MCM's answer to it, has not reached the client.
    failure_unseen: bool,
    ended: bool,
    /// On the way to this state. It is no part of what tells states apart.
    priority_changes: u32,
}

impl State {
    fn new(size: u32, late: Kind, terms: &Terms) -> Self {
        let mut builder = Builder::new(epoch());
        builder.deployment(
            "pool",
            size,
            &rolling(terms.surge.clone(), terms.unavailable.clone()),
            &[stage("v1", size, 1)],
        );
        // Every state has a copy of the store, and only its last change is ever read.
        let mut store = Store::with_log_length(NonZeroUsize::MIN);
        let mut truth = Snapshot::default();
        for kind in KINDS {
            objects(&builder.store, kind).for_each(|object| store.load(kind, object.clone(), epoch()));
            objects(&store, kind)
                .for_each(|object| assert!(truth.update(kind, Object::decode(kind, object).unwrap(), epoch())));
        }
        let (store, truth) = (Rc::new(store), Rc::new(truth));
        let (view, memory) = (truth.clone(), Memory::default());
        Self {
            store,
            truth,
            view,
            late,
            memory,
            may_fail: true,
            may_resize: true,
            run: 0,
            failure_unseen: false,
            ended: false,
            priority_changes: 0,
        }
    }

    fn apply(&mut self, request: &Request) -> Option<Value> {
        let (store, truth) = (Rc::make_mut(&mut self.store), Rc::make_mut(&mut self.truth));
        let before = store.version();
        let reply = store.apply(request, epoch()).ok();
        if let Some(entry) = store.change_after(before).unwrap() {
            let object = Object::decode(entry.kind, &*entry.after).unwrap();
            if entry.removed {
                truth.remove(entry.kind, object.meta());
            } else {
                truth.update(entry.kind, object, epoch());
            }
        }
        reply
    }

    fn catch_up(&mut self, is_current: impl Fn(Kind) -> bool) {
        self.failure_unseen &= !is_current(Kind::Machine);
        let [deployments, sets, machines] = KINDS.map(|kind| if is_current(kind) { &self.truth } else { &self.view });
        let mut view = machines.clone();
        if !view.sets.values().map(Rc::as_ptr).eq(sets.sets.values().map(Rc::as_ptr)) {
            copy_sets(sets, Rc::make_mut(&mut view));
        }
        if !Rc::ptr_eq(&view.deployments["pool"], &deployments.deployments["pool"]) {
            Rc::make_mut(&mut view).deployments.clone_from(&deployments.deployments);
        }
        self.view = view;
    }

    fn set_phase(&mut self, machine: &Machine, phase: &str) {
        self.apply(&Request::merge(Kind::Machine, &machine.meta, phase_patch(phase, "", "", "", epoch())).to("status"));
    }

    fn client_step(&mut self, terms: &Terms) {
        let run = self.run.to_string();
        let mut goal = Goal { run, ..Goal::new(Intent::Class("v2".to_owned())) };
        goal.options.timeout = Some(std::time::Duration::ZERO);
        // The states have no Nodes and no Pods.
        goal.options.drain = Some(false);
        let id = PoolId::new(PoolKind::Deployment, "pool");
        loop {
            let view = PoolView::of(&self.view, &id);
            match plan(&goal, view.as_ref(), Surroundings::default(), &mut self.memory, epoch()).next {
                Next::Act(Action::Announce(_) | Action::Report(_) | Action::CloseBackground(_) | Action::Unmark, _) => {
                    continue;
                }
                Next::Act(Action::Write(request, _), _) => self.client_write(&request, terms),
                Next::Act(Action::WriteAll(requests, _), _) => {
                    requests.iter().for_each(|request| self.client_write(request, terms));
                    self.priority_changes += 1;
                }
                Next::Act(Action::List, _) => {
                    self.catch_up(|_| true);
                    self.memory.pool_was_listed();
                }
                // The clock stands still, so a wait lets every timer run out.
                Next::Wait(_) => self.memory.course.timers.0.values_mut().for_each(|end| *end = Time::default()),
                Next::End(outcome) => {
                    assert!(matches!(outcome.verdict, Verdict::Succeeded | Verdict::Unchanged), "{outcome:?}");
                    let old = objects(&self.store, Kind::Machine).filter(|machine| class(machine) != "v2").count();
                    let left = KINDS
                        .iter()
                        .flat_map(|kind| objects(&self.store, *kind))
                        .any(|object| object.to_string().contains("mcmctl/"));
                    assert_eq!(
                        (old, left, self.truth.sets.len()),
                        (0, false, 2),
                        "old machines, marks and sets at the end"
                    );
                    self.ended = true;
                }
                Next::Act(
                    Action::Check(_)
                    | Action::Evict(_)
                    | Action::Mark(_)
                    | Action::Look(_)
                    | Action::ReadWorkloads(_)
                    | Action::PatchPods(_),
                    _,
                ) => {
                    unreachable!("the rollout has no check, and does not drain")
                }
            }
            return forget_progress(&mut self.memory);
        }
    }

    fn client_write(&mut self, request: &Request, terms: &Terms) {
        let request = &with_finalizer(request.clone());
        let before = referee::tally(&self.store, None, &BTreeSet::new());
        if let Some(reply) = self.apply(request) {
            let desired = [&self.truth, &self.view].map(|world| world.deployments["pool"].replicas.into()).into();
            let terms = Terms { desired, unseen_failures: self.failure_unseen.into(), ..terms.clone() };
            terms.judge(class(&reply), &before, &referee::tally(&self.store, None, &BTreeSet::new())).unwrap();
        }
        // The driver takes in the reply, or reads the object again.
        if request.kind == Kind::Set {
            if let Some(set) = self.truth.sets.get(&request.name) {
                Rc::make_mut(&mut self.view).put_set(set.clone());
            }
        } else {
            self.catch_up(|kind| kind == request.kind);
        }
    }

    fn successors(&self, terms: &Terms) -> Vec<Self> {
        let mut all = Vec::new();
        let mut then = |step: &dyn Fn(&mut Self)| {
            let mut next = self.clone();
            step(&mut next);
            next.catch_up(|kind| kind != self.late);
            all.push(next);
        };
        then(&|next| next.client_step(terms));
        then(&|next| next.catch_up(|_| true));
        let pool = &self.truth.deployments["pool"];
        // Once the rollout is over and the pool released, what the controller does is no part of it.
        let over = !pool.is_held() && pool.template.class() == "v2";
        let first_write = deployment_controller::reconcile(&self.truth, pool).into_iter().next();
        if let Some(write) = first_write.filter(|write| !over && write.subresource.is_none()) {
            then(&|next| drop(next.apply(&write)));
        }
        for set in self.truth.sets.values() {
            // The search jumps between states, so the controller remembers nothing and looks at every Machine.
            let machines: Vec<&Machine> = self.truth.members(set).all().collect();
            let writes = set_controller::reconcile_suspecting(&self.truth, set, &machines);
            let writes: Vec<Request> = writes.into_iter().map(with_finalizer).collect();
            let answers_failure = self.truth.members(set).leaving().any(|machine| machine.meta.deleted.is_none());
            if writes.iter().any(|write| write.subresource.is_none()) || !set.is_observed() {
                then(&|next| {
                    writes.iter().for_each(|write| drop(next.apply(write)));
                    next.failure_unseen |= answers_failure;
                });
            }
        }
        // Machines of one set in one phase are interchangeable.
        let distinct: HashMap<_, &Machine> =
            self.truth.machines.values().map(|machine| (shape(machine), &**machine)).collect();
        for machine in distinct.into_values() {
            match machine.phase.as_str() {
                _ if machine.meta.deleted.is_some() => then(&|next| {
                    next.apply(&Request::merge(
                        Kind::Machine,
                        &machine.meta,
                        json!({"metadata": {"finalizers": null}}),
                    ));
                }),
                "" => then(&|next| next.set_phase(machine, "Running")),
                "Running" if !self.may_fail => {}
                "Running" | "Unknown" => then(&|next| {
                    next.set_phase(machine, if machine.is_healthy() { "Unknown" } else { "Failed" });
                    (next.may_fail, next.failure_unseen) = (false, true);
                }),
                _ => {}
            }
        }
        for size in [pool.replicas + 1, pool.replicas.saturating_sub(1)].into_iter().filter(|_| self.may_resize) {
            then(&|next| {
                next.apply(&Request::merge(Kind::Deployment, &pool.meta, json!({"spec": {"replicas": size}})));
                next.may_resize = false;
            });
        }
        // The autoscaler may also name the machine that it wants gone, which the client then gives a lower priority.
        let oldest = self.truth.machines.values().find(|machine| machine.class == "v1" && machine.is_healthy());
        if let Some(named) = oldest.filter(|_| self.may_resize && pool.is_held()) {
            then(&|next| {
                let annotations = json!({keys::TRIGGER_DELETION: named.name()});
                let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": pool.replicas - 1}});
                next.apply(&Request::merge(Kind::Deployment, &pool.meta, patch));
                next.may_resize = false;
            });
        }
        then(&|next| {
            (next.memory, next.run) = (Memory::default(), next.run + 1);
            next.catch_up(|_| true);
        });
        all
    }

    /// Leaves out names, versions and the counts in `status`, none of which the planner may decide by.
    fn fingerprint(&self) -> u64 {
        let run = self.run.to_string();
        let mut hasher = DefaultHasher::new();
        (without_names(&self.memory, &run), self.may_resize, self.failure_unseen, self.ended).hash(&mut hasher);
        for world in [&self.truth, &self.view] {
            let pool_objects =
                world.deployments.values().map(|live| &live.0).chain(world.sets.values().map(|set| &set.0));
            for object @ PoolObject { meta, replicas, kind, .. } in pool_objects {
                // The first fence lands only on the very version that it was planned from.
                let awaits_fence = *kind == Kind::Set && meta.annotation(keys::FENCE).is_none();
                let is_current = |truth: &mcmctl::testkit::model::objects::meta::Meta| {
                    (truth.generation == meta.generation, awaits_fence && truth.version == meta.version)
                };
                let current = self.truth.meta(*kind, &meta.name).map(is_current);
                let is_ours =
                    [meta.annotation(keys::FENCE), object.readable_record().map(|record| record.run.as_str())]
                        .map(|mark| mark.map(|mark| mark == run));
                let noted = [keys::DESIRED_REPLICAS, keys::MAX_REPLICAS]
                    .map(|key| meta.annotation(key).filter(|_| *replicas > 0));
                let observed = *kind == Kind::Set && object.is_observed();
                (&meta.name, is_ours, noted, meta.annotation(keys::TAINT), replicas, current, observed)
                    .hash(&mut hasher);
            }
            let mut machines: Vec<_> = world.machines.values().map(|machine| shape(machine)).collect();
            machines.sort_unstable();
            machines.hash(&mut hasher);
            let named = world.deployments["pool"].named_for_deletion().filter_map(|name| world.machines.get(name));
            named.for_each(|machine| shape(machine).hash(&mut hasher));
        }
        hasher.finish()
    }
}

/// Gives `to` exactly the sets of `from`, even where those are older than its own.
fn copy_sets(from: &Snapshot, to: &mut Snapshot) {
    let unknown: Vec<_> = to.sets.values().filter(|set| !from.sets.contains_key(set.name())).cloned().collect();
    for set in unknown {
        to.remove(Kind::Set, &set.meta);
    }
    for set in from.sets.values() {
        to.put_set(set.clone());
    }
    assert!(to.sets.keys().eq(from.sets.keys()));
}

/// Forgets what decides nothing in a run without a timeout or a gate.
fn forget_progress(memory: &mut Memory) {
    let course = &mut memory.course;
    (course.start, course.desired, course.clock) = (Start::Announced, 0, ProgressClock::default());
    course.gates.has_proven_a_machine = false;
}

/// The memory with only what it knows of each fence: that there is none, or whether it is the present run's.
fn without_names(memory: &Memory, run: &str) -> Memory {
    let anonymous = |fences: &FenceBySet| -> FenceBySet {
        let is_ours = fences.values().map(|fence| fence.as_deref().map(|fence| (fence == run).to_string()));
        is_ours.enumerate().map(|(position, fence)| (position.to_string(), fence)).collect()
    };
    let fences = Fences { seen: anonymous(&memory.fences.seen), replaceable: anonymous(&memory.fences.replaceable) };
    Memory { fences, ..memory.clone() }
}

/// Saves the step in which a controller would add it.
fn with_finalizer(mut request: Request) -> Request {
    if let Verb::Create(object) = &mut request.verb {
        object["metadata"]["finalizers"] = json!([keys::FINALIZER]);
    }
    request
}

fn shape(machine: &Machine) -> (&str, &str, i64) {
    match machine.meta.deleted {
        Some(_) => (&machine.class, "Terminating", 0),
        None => (&machine.class, &machine.phase, machine.priority()),
    }
}

/// Returns the number of states.
fn explore(size: u32, late: Kind, terms: &Terms) -> usize {
    let start = State::new(size, late, terms);
    let mut numbers = HashMap::from([((start.fingerprint(), true), 0)]);
    let (mut predecessors, mut ends): (Vec<Vec<u32>>, Vec<u32>) = (vec![Vec::new()], Vec::new());
    // The states with the failure still to come go first. One of those stands for its twin that has had it.
    let mut open = [vec![(0, start)], Vec::new()];
    let mut priority_changes = 0;
    while let Some((from, state)) = open[0].pop().or_else(|| open[1].pop()) {
        priority_changes += state.priority_changes;
        if state.ended {
            ends.push(from);
            continue;
        }
        for next in state.successors(terms) {
            let fresh = numbers.len() as u32;
            let fingerprint = next.fingerprint();
            let twin = numbers.get(&(fingerprint, true)).copied();
            let to = twin.unwrap_or_else(|| *numbers.entry((fingerprint, next.may_fail)).or_insert(fresh));
            // A way to the end must not need a crash, a resize or a failure to get there.
            let undisturbed =
                (next.run, next.may_resize, next.may_fail) == (state.run, state.may_resize, state.may_fail);
            if to == fresh {
                predecessors.push(Vec::new());
                open[usize::from(!next.may_fail)].push((to, next));
            }
            if to != from && undisturbed {
                predecessors[to as usize].push(from);
            }
        }
    }
    assert!(size == 0 || priority_changes > 0, "no priority was ever changed");
    let mut stuck = vec![true; numbers.len()];
    while let Some(state) = ends.pop() {
        if std::mem::take(&mut stuck[state as usize]) {
            ends.extend(&predecessors[state as usize]);
        }
    }
    assert_eq!(stuck.iter().filter(|stuck| **stuck).count(), 0, "states from which the rollout cannot end");
    numbers.len()
}

#[test]
fn every_interleaving_keeps_the_bounds_and_can_end() {
    for machines in size("MCMCTL_EXPLORE_FROM", 0) as u32..=size("MCMCTL_EXPLORE", 1) as u32 {
        let pairs = (0..=machines.max(1)).flat_map(|surge| (0..=machines).map(move |unavailable| (surge, unavailable)));
        for (number, (surge, unavailable)) in pairs.filter(|pair| *pair != (0, 0)).enumerate() {
            let (desired, forward_class) = (Default::default(), "v2".to_owned());
            let terms = Terms {
                surge: json!(surge),
                unavailable: json!(unavailable),
                desired,
                unseen_failures: 0,
                has_ceiling: true,
                forward_class,
            };
            // CI gives each pair of bounds another late watch.
            let late_kinds = if crate::is_long_run() { &KINDS[..] } else { &KINDS[number % KINDS.len()..][..1] };
            let states: usize = late_kinds.iter().copied().map(|late| explore(machines, late, &terms)).sum();
            println!("{machines} machines, surge {surge}, unavailable {unavailable}: {states} states");
        }
    }
}

//! `replace`: chooses the machines, or goes on with those that an earlier run has chosen.

use super::case::{Case, Ruling, hold, imply_canary};
use crate::model::objects::{Machine, keys};
use crate::model::pool::SetView;
use crate::model::problem::{Problem, list_some};
use crate::model::stored::record::{Options, Purpose, Record, Replacing};
use crate::plan::goal::Selection;
use crate::plan::pools::interface::Unfinished;

impl Case<'_> {
    pub fn replace(&self, selection: &Selection) -> Ruling {
        let view = self.view;
        self.refuse_strays(selection)?;
        if self.goal.series.as_ref().is_some_and(|series| series.finished_pools.contains(view.id)) {
            return self.nothing(format!("the machines that this command chose in {} have been replaced", view.id));
        }
        let chosen: Vec<&Machine> =
            view.machines().filter(|machine| !machine.is_leaving() && self.includes(selection, machine)).collect();
        if let Some(Unfinished { record, .. }) = &self.current
            && let Some(replacing) = &record.replacing
        {
            // The choice was fixed when the run began, whatever has grown old or ill since.
            let left = view.machines().filter(|machine| !machine.is_leaving() && replacing.is_chosen(machine));
            let is_same_command = match selection.criteria() {
                Some(criteria) => replacing.criteria.as_ref() == Some(criteria),
                None => left.map(Machine::name).eq(chosen.iter().map(|machine| machine.name())),
            };
            let is_going_back_unasked = record.is_abort() && record.failure().is_some();
            if is_same_command && (!record.is_abort() || is_going_back_unasked) {
                return self.carry_on(record);
            }
        }

        // MCM deletes a machine that it preserves after all others, so it cannot be singled out.
        let (preserved, mut chosen): (Vec<&Machine>, Vec<&Machine>) =
            chosen.into_iter().partition(|machine| machine.preserved_until.is_some());
        let preserved = list_some(preserved.iter().map(|machine| machine.name()), 3);
        if !preserved.is_empty() && (chosen.is_empty() || matches!(selection, Selection::Named { .. })) {
            return Err(Problem::new(format!(
                "MCM preserves {preserved} for inspection, and would delete another machine first"
            ))
            .hint("end the preservation, and MCM replaces a failed machine by itself"));
        }
        if chosen.is_empty() {
            return self.nothing(match selection {
                Selection::Named { .. } => format!("the named machines of {} have been replaced", view.id),
                Selection::Matching(_) => format!("{} has no machine to replace", view.id),
            });
        }
        if let Some(limit) = selection.criteria().and_then(|criteria| criteria.limit) {
            chosen.sort_by_key(|machine| (machine.meta.created, machine.name()));
            chosen.truncate(limit as usize);
        }
        let set = self.set_to_replace_in()?;
        let series = self.goal.series.as_ref().map(|series| series.id.clone());
        let youngest = set.members.all().map(|machine| machine.meta.created).max().unwrap_or_default();
        let mut record = Record::new(Purpose::UPDATE, self.live_side(), self.live_side());
        record.replacing =
            Some(Replacing::new(set.set.name(), chosen.into_iter(), youngest, selection.criteria().cloned(), series));
        record.options = self.goal.options.over(&Options::of_replace());
        imply_canary(&mut record.options);
        hold(record)
    }

    fn includes(&self, selection: &Selection, machine: &Machine) -> bool {
        match selection {
            Selection::Named { machines, .. } => machines.iter().any(|name| name == machine.name()),
            Selection::Matching(criteria) => {
                let has_selected_node =
                    criteria.node_selector.is_none() || self.goal.machines_on_selected_nodes.contains(machine.name());
                has_selected_node && criteria.is_old_or_ill(machine, self.now)
            }
        }
    }

    /// A named machine that is outside its set has not been replaced, and cannot be until it is back.
    fn refuse_strays(&self, selection: &Selection) -> Result<(), Problem> {
        let (view, id) = (self.view, self.view.id);
        let is_named = |machine: &&Machine| selection.criteria().is_none() && self.includes(selection, machine);
        let strays = list_some(view.strays().map(|(_, machine)| machine).filter(is_named).map(Machine::name), 3);
        if strays.is_empty() {
            return Ok(());
        }
        let problem =
            Problem::new(format!("the replacement of {strays} was cut short, and left it running outside its set"));
        Err(match view.is_mid_rollout() {
            true => problem.hint(format!(
                "{id} has got a new template, of class {}; to replace every machine with that: {}",
                view.template().class(),
                self.how_to_go_on()
            )),
            false => problem.hint(format!("to put it back, so that it can be replaced: `mcmctl release {id}`")),
        })
    }

    /// The pool's one set in use, if machines can be taken out of it and put back.
    fn set_to_replace_in(&self) -> Result<SetView<'_>, Problem> {
        let (view, id) = (self.view, self.view.id);
        if view.deployment.is_none() {
            return Err(Problem::new(format!("{id} is a bare set, and `replace` needs a deployment"))
                .hint(format!("to replace all of its machines: `mcmctl rolling-update {id} --restart`")));
        }
        if let Some(Unfinished { record, .. }) = &self.current {
            return Err(self.unfinished(record));
        }
        if view.is_paused_by_operator() {
            return Err(self.paused());
        }
        let target = view.target.ok_or_else(|| Problem::new(format!("{id} has no set of its template yet")))?;
        // A detached machine lacks the hash label. A set that would take it all the same could delete it.
        let labels = target.set.template.with_label(keys::HASH, None).labels();
        match view.snapshot.sets.values().find(|set| set.selector.matches(&labels)) {
            Some(set) => Err(Problem::new(format!(
                "the selector of the set {} does not tell its machines by their {}",
                set.name(),
                keys::HASH
            ))
            .hint("the controller adds that label to each set of a released deployment")),
            None => Ok(target),
        }
    }
}

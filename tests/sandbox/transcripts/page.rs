//! Lays a story out as text: a row for each decision, and a column for each set.

use std::time::Duration;

use super::decisions::Decision;

/// Steps that move no machine, and would drown the story.
const BOOKKEEPING: [&str; 4] =
    ["announce the start", "list the pool", "end the background writes", "take the marks off the Nodes"];
/// How a wait for the controller's or a watch's next move begins. These are over within a moment.
const SHORT_WAITS: [&str; 2] = ["the controller ", "the cluster has yet to show"];

/// The least width of a set's column.
const SET_WIDTH: usize = 5;
const STEP_WIDTH: usize = 29;
const LINE_WIDTH: usize = 120;

pub enum Entry {
    Remark(String),
    Command(String),
    Decision(Decision),
    Exit { code: u8, last_words: String },
}

pub struct Moment {
    pub time: Duration,
    /// The sets as they were just before the entry.
    pub sets: Vec<SetState>,
    pub entry: Entry,
}

pub struct SetState {
    pub uid: String,
    pub name: String,
    pub class: String,
    pub replicas: i64,
    pub running: usize,
    pub terminating: usize,
}

impl SetState {
    /// A generated name ends in a hash, which says less to a reader than the class does.
    fn alias(&self) -> String {
        if self.name == "pool" { self.name.clone() } else { self.class.clone() }
    }

    fn cell(&self) -> String {
        let terminating = if self.terminating > 0 { format!("+{}", self.terminating) } else { String::new() };
        format!("{}/{}{terminating}", self.running, self.replicas)
    }
}

struct Page<'a> {
    /// Every set of the story as it first appeared, in that order.
    columns: Vec<&'a SetState>,
    lines: Vec<String>,
    /// The phase and the bounds that the last heading gave.
    heading: String,
}

pub fn write(moments: &[Moment]) -> String {
    let mut page = Page { columns: Vec::new(), lines: Vec::new(), heading: String::new() };
    for set in moments.iter().flat_map(|moment| &moment.sets) {
        if page.columns.iter().all(|column| column.uid != set.uid) {
            page.columns.push(set);
        }
    }
    let mut last_wait = None;
    for (index, moment) in moments.iter().enumerate() {
        match &moment.entry {
            Entry::Remark(text) => page.lines.extend([String::new(), format!("# {text}")]),
            Entry::Command(command) => page.command(command, moment),
            Entry::Exit { code, last_words } => {
                page.row(moment.time, &moment.sets, &format!("exit {code}"), last_words);
            }
            Entry::Decision(decision) => {
                let (step, because) = (decision.field("step").unwrap(), decision.field("because").unwrap());
                let is_short_wait = step == "wait" && SHORT_WAITS.iter().any(|start| because.starts_with(start));
                if step == "end" || is_short_wait || BOOKKEEPING.contains(&step) {
                    continue;
                }
                let wait = (step == "wait").then_some(because);
                if wait.is_some() && wait == last_wait {
                    continue;
                }
                last_wait = wait;
                page.heading_for(decision);
                // What a step has done shows in the next moment. A wait shows the state that it waits in.
                let shown = if wait.is_some() { moment } else { &moments[index + 1] };
                page.row(moment.time, &shown.sets, step, because);
            }
        }
    }
    page.lines.join("\n").trim_start().to_owned()
}

impl Page<'_> {
    fn command(&mut self, command: &str, moment: &Moment) {
        self.heading.clear();
        self.lines.extend([String::new(), format!("$ mcmctl {command}"), String::new()]);
        let aliases = self.columns.iter().map(|column| column.alias()).collect();
        self.line("time", aliases, "step", "why");
        self.row(moment.time, &moment.sets, "start", "");
    }

    fn heading_for(&mut self, decision: &Decision) {
        let mut heading = decision.field("phase").unwrap().to_owned();
        if let (Some(floor), Some(ceiling)) = (decision.field("floor"), decision.field("ceiling")) {
            heading += &format!(" (floor {floor}, ceiling {ceiling})");
        }
        if heading != self.heading {
            self.lines.push(format!("-- {heading}"));
            self.heading = heading;
        }
    }

    fn row(&mut self, time: Duration, sets: &[SetState], step: &str, because: &str) {
        let cell = |column: &&SetState| {
            let set = sets.iter().find(|set| set.uid == column.uid);
            set.map_or(".".to_owned(), SetState::cell)
        };
        let cells = self.columns.iter().map(cell).collect();
        let time = format!("{:.1}s", time.as_secs_f64());
        self.line(&time, cells, &self.with_aliases(step), &self.with_aliases(because));
    }

    fn line(&mut self, time: &str, cells: Vec<String>, step: &str, because: &str) {
        let mut line = format!("{time:>6}  ");
        for (cell, column) in cells.iter().zip(&self.columns) {
            let width = column.alias().len().max(SET_WIDTH);
            line += &format!("{cell:width$}  ");
        }
        line += &format!("{step:STEP_WIDTH$} ");
        // A long reason goes on in its own column.
        let indent = line.len();
        for word in because.split_whitespace() {
            if line.len() + 1 + word.len() > LINE_WIDTH {
                self.lines.push(std::mem::replace(&mut line, " ".repeat(indent)));
            }
            line += &format!(" {word}");
        }
        self.lines.push(line.trim_end().to_owned());
    }

    fn with_aliases(&self, text: &str) -> String {
        let mut text = text.replace("MachineDeployment", "deployment").replace("MachineSet", "set");
        for column in &self.columns {
            text = text.replace(&column.name, &column.alias());
        }
        text
    }
}

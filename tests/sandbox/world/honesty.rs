//! Holds mcmctl to its word: a dry run decides as the real run does, and a command that it suggests is not refused.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::Value;

use super::{Run, World};

/// What a command has made of the pool before its first write.
pub fn decision(run: &Run) -> String {
    let results = run.all("result");
    let has_begun = !run.all("start").is_empty();
    match results.last().and_then(|result| result["result"].as_str()) {
        Some(verdict @ ("refused" | "skipped")) if !has_begun => format!("{verdict} with {:?}", run.code),
        _ => "admitted".to_owned(),
    }
}

/// The commands in these hints, but for those that are to follow something else or that have a blank to fill in.
fn suggestions(hints: &Value) -> BTreeSet<String> {
    let clauses = hints.as_array().into_iter().flatten().flat_map(|hint| hint.as_str().unwrap().split("; "));
    let quoted = clauses.flat_map(|clause| clause.split("and then").next().unwrap().split('`').skip(1).step_by(2));
    let writes = |command: &&str| {
        ["resume ", "pause ", "release ", "rollback ", "rolling-update ", "unlock "]
            .iter()
            .any(|verb| command.starts_with(verb))
    };
    let commands = quoted.filter_map(|quoted| quoted.strip_prefix("mcmctl ")).filter(writes);
    commands.filter(|command| !command.ends_with(" N")).map(|command| command.replace("CMD", "passes")).collect()
}

impl World {
    /// Tries what `status` suggests now, and what the run has suggested that has just ended.
    pub async fn try_suggestions(self: &Rc<Self>, run: Option<&Run>, target: &str) {
        let of_status = async || {
            let document = self.run(&format!("status --all -o json{target}")).await.document();
            BTreeSet::from_iter(
                document["items"].as_array().into_iter().flatten().flat_map(|status| suggestions(&status["notes"])),
            )
        };
        let of_run = BTreeSet::from_iter(
            run.iter().flat_map(|run| run.all("result")).flat_map(|result| suggestions(&result["hints"])),
        );
        for command in of_run.union(&of_status().await) {
            let tried = self.run(&format!("{command} --dry-run -o json{target}")).await;
            // The pool may have moved on since the suggestion.
            if decision(&tried).starts_with("refused")
                && (of_run.contains(command) || of_status().await.contains(command))
            {
                panic!("`{command}` was suggested, and is refused:\n{}", tried.err);
            }
        }
    }
}

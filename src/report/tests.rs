//! What is printed for a reader who has fallen behind.

use std::io::Read;
use std::time::Duration;

use super::output::outlet::Outlet;
use super::{Console, Invocation, Mode, Stream, Ui};
use crate::driver::session::Reporter;
use crate::model::event::{Event, PoolSummary, Summary};
use crate::model::problem::Problem;

#[test]
fn a_reader_far_behind_misses_progress_and_gets_the_result() {
    const EVENTS: usize = 1000;
    const MIB: usize = 1024 * 1024;
    let (mut reader, writer) = std::io::pipe().unwrap();
    let outlets = [Outlet::new(writer), Outlet::new(std::io::sink())];
    let ui = Ui::new(Console::writing_to(outlets, Invocation::bare("mcmctl")), Mode::Json, false);
    for _ in 0..EVENTS {
        ui.event(None, Event::Step { message: "x".repeat(10_000) });
    }
    ui.fail(None, Problem::new("the end"));
    assert!(ui.console.backlog_bytes(Stream::Out) < 5 * MIB);
    assert!(ui.console.flush(Stream::Out, Duration::ZERO).is_err());

    ui.console.verbatim("\0");
    let bytes = std::io::BufReader::new(&mut reader).bytes().map(Result::unwrap);
    let printed = String::from_utf8(bytes.take_while(|byte| *byte != 0).collect()).unwrap();
    let events: Vec<serde_json::Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (result, steps) = events.split_last().unwrap();
    assert_eq!(result["message"], "the end");
    assert_eq!(steps.len() + ui.console.lines_left_out() as usize, EVENTS);
}

#[test]
fn a_suggested_kubectl_command_goes_to_the_cluster_that_has_its_objects() {
    let invocation = Invocation {
        control_flags: vec!["--context seed".to_owned()],
        target_flags: vec!["--context shoot".to_owned()],
        ..Invocation::bare("kubectl mcm")
    };
    assert_eq!(
        invocation.complete("`kubectl -n a describe machineset b`, `kubectl describe node machine-1` or `mcmctl get`"),
        "`kubectl --context seed -n a describe machineset b`, `kubectl --context shoot describe node machine-1` or \
         `kubectl mcm get`"
    );
}

#[test]
fn a_summary_of_several_namespaces_has_short_names_only_on_a_terminal() {
    let entry = |pool: &str| PoolSummary { namespace: Some("shoot".into()), pool: pool.into(), ..Default::default() };
    let pools = ["mcd/shoot-cpu", "mcd/shoot-gpu", "mcd/gpu"].map(entry).to_vec();
    let summary = Summary { pools, namespaces: Some(Default::default()), ..Summary::default() };
    let names = |is_terminal| {
        let lines = super::tables::summary::render(&summary, is_terminal);
        Vec::from_iter(lines[2..5].iter().map(|row| row.text.split_whitespace().nth(1).unwrap().to_owned()))
    };
    assert_eq!(names(true), ["mcd/cpu", "mcd/shoot-gpu", "mcd/gpu"]);
    assert_eq!(names(false), ["mcd/shoot-cpu", "mcd/shoot-gpu", "mcd/gpu"]);
}

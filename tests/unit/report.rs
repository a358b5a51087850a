//! What is printed: for a reader who has fallen behind, in suggestions, in summaries and in the log.

use std::io::Read;
use std::time::Duration;

use mcmctl::testkit::driver::reporter::Reporter;
use mcmctl::testkit::model::event::{Event, PoolSummary, Summary};
use mcmctl::testkit::model::problem::Problem;
use mcmctl::testkit::report::output::log::subscriber;
use mcmctl::testkit::report::output::outlet::Outlet;
use mcmctl::testkit::report::tables::summary;
use mcmctl::testkit::report::{Console, Invocation, Mode, Stream, Ui};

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
        let lines = summary::render(&summary, is_terminal);
        Vec::from_iter(lines[2..5].iter().map(|row| row.text.split_whitespace().nth(1).unwrap().to_owned()))
    };
    assert_eq!(names(true), ["mcd/cpu", "mcd/shoot-gpu", "mcd/gpu"]);
    assert_eq!(names(false), ["mcd/shoot-cpu", "mcd/shoot-gpu", "mcd/gpu"]);
}

#[test]
fn the_log_has_only_our_own_events_and_they_are_inert() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let outlets = [Outlet::new(std::io::sink()), Outlet::new(file.reopen().unwrap())];
    let console = Console::writing_to(outlets, Invocation::bare("mcmctl"));
    tracing::subscriber::with_default(subscriber(console.log_stream().unwrap()), || {
        tracing::error!(target: "kube_client::client", header = "Bearer secret");
        tracing::debug!(target: "mcmctl::decisions", pool = %"red\x1b[31m");
    });
    console.flush(Stream::Err, Duration::MAX).unwrap();
    let mut printed = String::new();
    file.as_file().read_to_string(&mut printed).unwrap();
    assert_eq!(printed.lines().count(), 1, "{printed}");
    assert!(printed.contains("pool=red") && !printed.contains("\x1b[31m"), "{printed:?}");
}

#[test]
fn a_hint_repeats_the_typed_command_with_the_flag_that_it_needs() {
    let hint_after = |typed: &str, hint: &str| {
        let typed = typed.split(' ').map(str::to_owned).collect();
        let control_flags = vec!["--context seed".to_owned()];
        Invocation { typed, control_flags, ..Invocation::bare("mcmctl") }.complete(hint)
    };
    let typed = "replace a --drain --drain-timeout 1m --check=secret --target-context old";
    assert_eq!(
        hint_after(typed, "`mcmctl ... --no-drain`"),
        "`mcmctl replace a --check CMD --target-context old --no-drain`"
    );
    assert_eq!(
        hint_after("replace a --target-context old", "`mcmctl ... --target-kubeconfig FILE`"),
        "`mcmctl replace a --target-kubeconfig FILE`"
    );
    assert_eq!(
        hint_after(typed, "`mcmctl manifest rbac | kubectl apply -f -`"),
        "`mcmctl manifest rbac | kubectl --context seed apply -f -`"
    );
}

#[test]
fn a_long_outage_is_mentioned_less_and_less_often() {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let ui = Ui::new(Console::direct(std::io::sink(), writer), Mode::Human, false);
    for attempt in 1..=20 {
        ui.event(None, Event::Retry { message: "cannot watch pods".to_owned(), attempt, delay_seconds: 1.0 });
    }
    drop(ui);
    let mut printed = String::new();
    reader.read_to_string(&mut printed).unwrap();
    let attempts = Vec::from_iter(printed.lines().map(|line| line.split(' ').nth(5).unwrap()));
    assert_eq!(attempts, ["1", "2", "4", "8", "16"], "{printed}");
}

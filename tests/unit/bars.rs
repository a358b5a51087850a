//! The bars on a terminal, and their labels.

use std::io::{Read, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, TermLike};
use mcmctl::testkit::model::pool::id::{Place, PoolId, PoolKind};
use mcmctl::testkit::report::bar_labels::{labels, shorten_names};
use mcmctl::testkit::report::output::outlet::Outlet;
use mcmctl::testkit::report::output::screen::Screen;

fn zone(shoot: &str, name: &str) -> PoolId {
    let namespace = format!("shoot--prod--{shoot}");
    Place::new("", &namespace).pool(PoolKind::Deployment, &format!("{namespace}-{name}"))
}

#[test]
fn zones_lose_their_common_prefix_and_line_up() {
    let (cpu, gpu) = (zone("payments", "cpu-worker-z1"), zone("payments", "gpu-z2"));
    assert_eq!(labels(&[&cpu, &gpu], false, 26), ["mcd/cpu-worker-z1", "mcd/gpu-z2       "]);
}

#[test]
fn the_same_zone_of_two_shoots_is_told_apart() {
    let (payments, web) = (zone("payments", "cpu-worker-z1"), zone("web", "cpu-worker-z1"));
    assert_eq!(labels(&[&payments, &web], true, 53), ["prod--payments/cpu-worker-z1", "prod--web/cpu-worker-z1     "]);
}

#[test]
fn labels_that_have_to_be_cut_still_differ() {
    let pools = [zone("payments-eu", "cpu-worker-z1"), zone("payments-us", "cpu-worker-z1"), zone("web", "cpu-z2")];
    for room in 0..40 {
        let labels = labels(&pools.each_ref(), true, room);
        assert!(labels.iter().all(|label| label.chars().count() <= room.max(1)), "{labels:?}");
        assert!(room < 17 || labels[0] != labels[1], "{labels:?}");
    }
}

#[test]
fn a_message_loses_the_prefix_except_in_a_command() {
    let pool = zone("web", "cpu-z1");
    assert_eq!(shorten_names(&pool, "after mcd/shoot--prod--web-cpu-z2"), "after mcd/cpu-z2");
    let text = "shoot--prod--web-cpu-z1-abc is booting; see `kubectl get mc shoot--prod--web-cpu-z1-abc`";
    assert_eq!(shorten_names(&pool, text), "…abc is booting; see `kubectl get mc shoot--prod--web-cpu-z1-abc`");
}

#[test]
fn the_echo_of_ctrl_c_leaves_no_bar_behind() {
    let mut shown = tempfile::NamedTempFile::new().unwrap();
    let outlet = Outlet::new(shown.reopen().unwrap());
    let screen = Screen::new(outlet.clone());
    let [rows, columns] = [screen.height(), screen.width()].map(|cells| cells.try_into().unwrap());
    let mut terminal = vt100::Parser::new(rows, columns, 0);
    let bar = ProgressBar::with_draw_target(Some(2), ProgressDrawTarget::term_like(Box::new(screen)));
    bar.tick();
    outlet.push("^C");
    bar.finish_and_clear();

    assert!(outlet.drain(Duration::from_secs(60)));
    let mut bytes = Vec::new();
    shown.read_to_end(&mut bytes).unwrap();
    terminal.write_all(&bytes).unwrap();
    assert_eq!(terminal.screen().contents().trim(), "");
}

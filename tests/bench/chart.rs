//! Draws new machines over time.

use std::fmt::Write;

use crate::race::Lap;

const LEFT: f64 = 50.0;
const WIDTH: f64 = 620.0;
const BOTTOM: f64 = 270.0;
const HEIGHT: f64 = 210.0;

pub fn svg(machines: usize, laps: [(&str, &Lap); 2]) -> String {
    let longest = laps.iter().map(|(_, lap)| lap.took.as_secs_f64()).fold(0.0, f64::max);
    let x = |seconds: f64| LEFT + WIDTH * seconds / longest;
    let y = |count: usize| BOTTOM - HEIGHT * count as f64 / machines as f64;
    let mut svg = String::from(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 700 310' font-family='sans-serif' font-size='12' fill='#444'>\n\
         <rect width='700' height='310' fill='#fff'/>\n\
         <text x='50' y='24' font-size='14' font-weight='bold'>New machines running, over time</text>\n",
    );
    for count in (0..=4).map(|quarter| machines * quarter / 4) {
        let at = y(count);
        writeln!(
            svg,
            "<path d='M{LEFT} {at}h{WIDTH}' stroke='#ddd'/><text x='42' y='{}' text-anchor='end'>{count}</text>",
            at + 4.0
        )
        .unwrap();
    }
    for seconds in (0..=longest as u32).step_by(30) {
        writeln!(svg, "<text x='{:.0}' y='290' text-anchor='middle'>{seconds} s</text>", x(seconds.into())).unwrap();
    }
    for ((name, lap), colour) in laps.into_iter().zip(["#c2571a", "#1a6fc2"]) {
        let points = lap.log.availability.iter().filter(|(_, class, _)| class == "v2");
        let path: String = points
            .map(|(at, _, count)| format!("H{:.1}V{:.1}", x((*at - lap.started).as_secs_f64()), y(*count)))
            .collect();
        let end = x(lap.took.as_secs_f64());
        writeln!(svg, "<path d='M{LEFT} {BOTTOM}{path}H{end:.1}' fill='none' stroke='{colour}' stroke-width='2'/>")
            .unwrap();
        writeln!(svg, "<text x='{end:.0}' y='52' text-anchor='end' fill='{colour}'>{name}, {:.0?}</text>", lap.took)
            .unwrap();
    }
    svg + "</svg>\n"
}

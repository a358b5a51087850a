//! The terminal as the bars see it. They draw through an [`Outlet`], so Ctrl-S or a stalled SSH link stops no rollout.

use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

use console::Term;
use indicatif::TermLike;

use super::outlet::Outlet;

pub struct Screen {
    outlet: Outlet,
    /// A frame is sent whole, so that it does not flicker.
    frame: Mutex<String>,
}

impl Screen {
    pub fn new(outlet: Outlet) -> Self {
        Self { outlet, frame: Mutex::default() }
    }

    /// A terminal takes a move by 0 as a move by 1.
    fn move_cursor(&self, cells: usize, direction: char) -> io::Result<()> {
        if cells == 0 { Ok(()) } else { self.write_str(&format!("\x1b[{cells}{direction}")) }
    }
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Screen")
    }
}

impl TermLike for Screen {
    fn width(&self) -> u16 {
        Term::stderr().size().1
    }

    fn height(&self) -> u16 {
        Term::stderr().size().0
    }

    fn move_cursor_up(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'A')
    }

    fn move_cursor_down(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'B')
    }

    fn move_cursor_right(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'C')
    }

    fn move_cursor_left(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'D')
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(&format!("{text}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.frame.lock().unwrap_or_else(PoisonError::into_inner).push_str(text);
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        let frame = std::mem::take(&mut *self.frame.lock().unwrap_or_else(PoisonError::into_inner));
        if frame.is_empty() {
            return Ok(());
        }
        // A frame ends in the last column. There the terminal's echo of Ctrl-C would start a line that no bar knows of.
        self.outlet.push(&format!("{frame}\r"));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::time::Duration;

    use indicatif::{ProgressBar, ProgressDrawTarget};

    use super::*;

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
}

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

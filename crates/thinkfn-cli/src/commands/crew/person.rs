//! The crew's side of the terminal: questions, notes and the live board.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard};

use console::Term;
use thinkfn::dynamic::locked;
use thinkfn_crew::{Attendant, Board, Phase, Proposal};

use super::{board, proposal};
use crate::output;

pub(super) struct Person {
    has_approved_all: bool,
    screen: Mutex<Screen>,
}

#[derive(Default)]
struct Screen {
    /// The live board, as it was last drawn.
    drawn: Vec<String>,
    /// With no terminal to redraw, the state of each task that was last reported.
    reported: HashMap<String, String>,
}

impl Person {
    pub(super) fn new(has_approved_all: bool) -> Self {
        Self { has_approved_all, screen: Mutex::default() }
    }

    /// Takes the live board off the screen.
    pub(super) fn clear(&self) {
        self.screen().draw(Vec::new());
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        locked(&self.screen)
    }
}

impl Screen {
    /// One write, so that it doesn't flicker.
    fn draw(&mut self, lines: Vec<String>) {
        if lines != self.drawn {
            let back = if self.drawn.is_empty() { String::new() } else { format!("\x1b[{}F", self.drawn.len()) };
            let text: String = lines.iter().map(|line| format!("{line}\x1b[K\n")).collect();
            let _ = io::stderr().write_all(format!("{back}{text}\x1b[J").as_bytes());
            self.drawn = lines;
        }
    }
}

impl Attendant for Person {
    fn note(&self, text: &str) {
        let mut screen = self.screen();
        screen.draw(Vec::new());
        output::note(text);
    }

    fn present(&self, proposal: &Proposal) {
        self.note(&proposal::render(proposal, false));
    }

    fn show(&self, board: &Board) {
        let (mut screen, terminal) = (self.screen(), Term::stderr());
        if !terminal.is_term() || console::is_dumb() {
            for row in board.tasks.iter().filter(|row| row.attempts > 0) {
                if screen.reported.insert(row.id.clone(), row.state.to_string()) != Some(row.state.to_string()) {
                    output::note(&format!("{}: {}", row.id, row.state));
                }
            }
        } else if board.phase == Phase::Failed {
            // A question follows, so all of it has to stay.
            screen.draw(Vec::new());
            let _ = terminal.write_line(&board::whole(board, None, console::colors_enabled_stderr()).join("\n"));
        } else {
            let (height, width) = terminal.size();
            screen.draw(board::live(
                board,
                usize::from(height).saturating_sub(2),
                usize::from(width).saturating_sub(1),
            ));
        }
    }

    fn approves(&self, question: &str) -> bool {
        self.has_approved_all || self.consents(question)
    }

    fn consents(&self, question: &str) -> bool {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return false;
        }
        self.clear();
        // What was typed before the question is no answer to it.
        let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
        let _ = write!(io::stderr(), "{} [y/N] ", board::first_line(question));
        let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        matches!(&*answer.trim().to_lowercase(), "y" | "yes")
    }
}

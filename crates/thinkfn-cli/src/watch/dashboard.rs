//! The dashboard's hold on the terminal.

use std::io::{self, Stdout, stdout};
use std::mem::ManuallyDrop;
use std::panic;
use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::{CrosstermBackend, TestBackend};
use ratatui::crossterm::cursor::Show;
use ratatui::crossterm::event::{self, DisableMouseCapture, EnableMouseCapture, Event};
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};

use super::screens;
use super::view::{Screen, View};
use super::watcher::Watcher;

const FRAME: Duration = Duration::from_millis(100);
const MAX_WAITING_KEYS: usize = 256;

/// Gives the terminal back when it is dropped, and before a panic's message is printed.
///
/// Ratatui's own ways of doing so print an error if the terminal has closed, which aborts the process before it has stopped
/// the program.
struct Hold(ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>);

impl Hold {
    fn take() -> io::Result<Self> {
        let (hold, report) =
            (Self(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(stdout()))?)), panic::take_hook());
        panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        enable_raw_mode().and_then(|()| execute!(stdout(), EnterAlternateScreen)).map(|()| hold)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    let _ = (execute!(stdout(), DisableMouseCapture, LeaveAlternateScreen, Show), disable_raw_mode());
}

/// Shows the dashboard until the person quits, or a signal comes, whose number is returned.
pub(crate) fn show(watcher: &mut Watcher, starts_with_agents: bool, has_mouse: bool) -> io::Result<Option<i32>> {
    let (mut hold, mut view) = (Hold::take()?, View::default());
    view.show(if starts_with_agents { Screen::Agents } else { Screen::Overview });
    if has_mouse {
        execute!(stdout(), EnableMouseCapture)?;
    }
    // Crossterm never returns from reading a terminal that has closed, so that can't be done on this thread.
    let (send, input) = std::sync::mpsc::sync_channel(MAX_WAITING_KEYS);
    std::thread::spawn(move || while send.send(event::read()).is_ok() {});
    while !view.wants_to_quit {
        if !view.is_paused {
            let was_running = watcher.is_running();
            watcher.catch_up(|_, _| {});
            let has_just_failed = was_running && watcher.exit_code() != 0;
            if has_just_failed && view.screen == Screen::Overview {
                view.show(Screen::Output);
            }
        }
        hold.0.draw(|frame| screens::draw(frame, watcher, &mut view))?;
        let first = input.recv_timeout(if watcher.is_behind && !view.is_paused { Duration::ZERO } else { FRAME });
        for event in first.into_iter().chain(input.try_iter()) {
            let screen = view.screen;
            match event? {
                Event::Key(key) if key.is_press() => view.press(key, watcher.is_running()),
                Event::Mouse(mouse) => view.point(mouse),
                _ => {}
            }
            // The next key may be about a list that is yet to be drawn.
            if view.screen != screen {
                break;
            }
        }
        if let Some(signal) = watcher.take_signal() {
            return Ok(Some(signal));
        }
    }
    Ok(None)
}

/// Each screen, as the text that a terminal of this size would show.
pub(crate) fn dump(watcher: &Watcher, (width, height): (u16, u16)) -> String {
    let Ok(mut terminal) = Terminal::new(TestBackend::new(width, height));
    let screens = Screen::ALL.map(|screen| {
        let mut view = View { screen, ..View::default() };
        let Ok(frame) = terminal.draw(|frame| screens::draw(frame, watcher, &mut view));
        let row = |cells: &[ratatui::buffer::Cell]| {
            String::from_iter(cells.iter().map(|cell| cell.symbol())).trim_end().to_owned()
        };
        format!("== {screen:?}\n{}", Vec::from_iter(frame.buffer.content.chunks(width.into()).map(row)).join("\n"))
    });
    screens.join("\n")
}

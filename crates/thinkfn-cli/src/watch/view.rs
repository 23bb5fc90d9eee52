//! What the person has chosen to look at, and how keys and the mouse change that.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Rect;

const PAGE: i32 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Screen {
    #[default]
    Overview,
    Agents,
    Calls,
    Summary,
    Output,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Overlay {
    Help,
    ConfirmQuit,
}

/// What a click does.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Tab(Screen),
    /// A call or a run, by its serial number.
    Item(u64),
}

#[derive(Default)]
pub(crate) struct View {
    pub(crate) screen: Screen,
    pub(crate) overlay: Option<Overlay>,
    /// None follows the newest.
    pub(crate) selected: Option<u64>,
    /// Whether the selected item has the whole screen.
    pub(crate) is_open: bool,
    /// Rows down and columns across; on the Output screen, rows up from the end.
    pub(crate) scroll: (u16, u16),
    pub(crate) is_paused: bool,
    pub(crate) only_failures: bool,
    pub(crate) wants_to_quit: bool,
    /// These two are as the screen was last drawn.
    pub(crate) listed: Vec<u64>,
    pub(crate) targets: Vec<(Rect, Target)>,
    /// The run whose diff was last read, how many steps it had taken, and the diff.
    pub(crate) diff: Option<((u64, u64), String)>,
}

impl Screen {
    pub(crate) const ALL: [Self; 5] = [Self::Overview, Self::Agents, Self::Calls, Self::Summary, Self::Output];
}

impl View {
    /// `is_running` says whether quitting would stop a program.
    pub(crate) fn press(&mut self, key: KeyEvent, is_running: bool) {
        let is_interrupt = key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL);
        let next = |steps: usize| Screen::ALL[(self.screen as usize + steps) % Screen::ALL.len()];
        match (self.overlay.take(), key.code) {
            _ if is_interrupt => self.wants_to_quit = true,
            (Some(Overlay::ConfirmQuit), KeyCode::Char('y' | 'q')) => self.wants_to_quit = true,
            (Some(_), _) => {}
            (_, KeyCode::Char('q')) if is_running => self.overlay = Some(Overlay::ConfirmQuit),
            (_, KeyCode::Char('q')) => self.wants_to_quit = true,
            (_, KeyCode::Char('?')) => self.overlay = Some(Overlay::Help),
            (_, KeyCode::Char('p')) => self.is_paused ^= true,
            (_, KeyCode::Char('f')) => self.only_failures ^= true,
            (_, KeyCode::Char(digit @ '1'..='5')) => self.show(Screen::ALL[digit as usize - '1' as usize]),
            (_, KeyCode::Tab) => self.show(next(1)),
            (_, KeyCode::BackTab) => self.show(next(Screen::ALL.len() - 1)),
            (_, KeyCode::Up | KeyCode::Char('k')) => self.step(-1),
            (_, KeyCode::Down | KeyCode::Char('j')) => self.step(1),
            (_, KeyCode::PageUp) => self.step(-PAGE),
            (_, KeyCode::PageDown) => self.step(PAGE),
            (_, KeyCode::Left) => self.scroll.1 = self.scroll.1.saturating_sub(PAGE as u16),
            (_, KeyCode::Right) => self.scroll.1 = self.scroll.1.saturating_add(PAGE as u16),
            (_, KeyCode::Enter) => self.open(),
            (_, KeyCode::Esc) if self.is_open => (self.is_open, self.scroll) = (false, (0, 0)),
            (_, KeyCode::Esc) => (self.selected, self.scroll) = (None, (0, 0)),
            _ => {}
        }
    }

    pub(crate) fn point(&mut self, mouse: MouseEvent) {
        let under = self.targets.iter().find(|(area, _)| area.contains((mouse.column, mouse.row).into()));
        match (mouse.kind, under.map(|(_, target)| *target)) {
            (MouseEventKind::ScrollUp, _) => self.step(-1),
            (MouseEventKind::ScrollDown, _) => self.step(1),
            (MouseEventKind::Down(MouseButton::Left), Some(Target::Tab(screen))) => self.show(screen),
            (MouseEventKind::Down(MouseButton::Left), Some(Target::Item(serial))) if self.selected == Some(serial) => {
                self.open()
            }
            (MouseEventKind::Down(MouseButton::Left), Some(Target::Item(serial))) => self.selected = Some(serial),
            _ => {}
        }
    }

    pub(crate) fn show(&mut self, screen: Screen) {
        (self.screen, self.selected, self.is_open, self.scroll) = (screen, None, false, (0, 0));
        self.listed.clear();
    }

    /// Where the selected item is in the list.
    pub(crate) fn position(&self) -> usize {
        self.listed.iter().position(|serial| Some(*serial) == self.selected).unwrap_or(0)
    }

    fn open(&mut self) {
        self.selected = self.listed.get(self.position()).copied();
        self.is_open = self.selected.is_some();
    }

    fn step(&mut self, rows: i32) {
        if self.is_open || self.listed.is_empty() {
            let rows = if self.screen == Screen::Output { -rows } else { rows };
            self.scroll.0 = self.scroll.0.saturating_add_signed(rows as i16);
        } else {
            self.selected =
                Some(self.listed[self.position().saturating_add_signed(rows as isize).min(self.listed.len() - 1)]);
        }
    }
}

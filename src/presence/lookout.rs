//! Asks whether the user is looking at agy, each time in a process of its own, which can be killed.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::model::{ConversationId, Event, Focus};
use crate::platform::process::{OWN_PATH, Process};

/// No answer by then leaves us unsure.
const TIMEOUT: Duration = Duration::from_millis(500);
/// More ends than this at once are no one's to watch.
const MAX_QUESTIONS: usize = 16;

#[derive(Default)]
pub struct Lookout(Vec<(ConversationId, Process)>);

/// The exit code by which `agy-hookd focus` answers. A failure means none of them.
pub fn code(focus: Focus) -> u8 {
    match focus {
        Focus::Unknown => 10,
        Focus::Likely => 11,
        Focus::Certain => 12,
    }
}

impl Lookout {
    /// Returns whether an answer will come. `environment` adds to ours.
    pub fn ask(&mut self, event: &Event, environment: &[(String, String)]) -> bool {
        let key = event.conversation.clone();
        if self.0.iter().any(|(asked, _)| *asked == key) {
            return true;
        }
        if (event.terminal.tty.is_none() && event.terminal.tmux_pane.is_none())
            || self.0.len() == MAX_QUESTIONS
        {
            return false;
        }
        let mut command = Command::new(&*OWN_PATH);
        command
            .args(["presence", "focus"])
            .current_dir("/")
            .envs(environment.iter().cloned());
        let terminal = serde_json::to_string(&event.terminal).unwrap_or_default();
        Process::spawn(&mut command, &terminal, None, TIMEOUT)
            .map(|process| self.0.push((key, process)))
            .is_ok()
    }

    pub fn take_answers(&mut self, now: Instant) -> Vec<(ConversationId, Focus)> {
        let mut answers = Vec::new();
        self.0.retain_mut(|(key, process)| {
            if process.deadline().is_some_and(|deadline| deadline <= now) {
                process.kill();
            }
            let Some(exit) = process.poll(now) else {
                return true;
            };
            let said = exit.status.and_then(|status| status.code());
            let focus = [Focus::Likely, Focus::Certain]
                .into_iter()
                .find(|&focus| said == Some(code(focus).into()));
            answers.push((key.clone(), focus.unwrap_or(Focus::Unknown)));
            false
        });
        answers
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0
            .iter()
            .filter_map(|(_, process)| process.deadline())
            .min()
    }
}

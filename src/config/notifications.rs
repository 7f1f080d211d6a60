//! The `[notifications]` table.

use std::fmt;
use std::time::Duration;

use super::keys;
use super::value::{Problem, Table};
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Notifications {
    pub enabled: bool,
    /// False keeps replies and commands off the screen.
    pub message: bool,
    /// For completed turns only.
    pub min_duration: Option<Duration>,
    pub sound: bool,
    /// Dialogs, errors and faults pass Do Not Disturb.
    pub urgent: bool,
}

impl Default for Notifications {
    fn default() -> Self {
        Self {
            enabled: true,
            message: true,
            min_duration: None,
            sound: false,
            urgent: false,
        }
    }
}

impl Notifications {
    pub(super) fn parse(table: &Table<'_>) -> Result<Self, Problem> {
        keys::check(table, keys::NOTIFICATIONS, "[notifications]")?;
        let default = Self::default();
        Ok(Self {
            enabled: table.flag("enabled")?.unwrap_or(default.enabled),
            message: table.flag("message")?.unwrap_or(default.message),
            min_duration: table.duration("min_duration", Duration::ZERO)?,
            sound: table.flag("sound")?.unwrap_or(default.sound),
            urgent: table.flag("urgent")?.unwrap_or(default.urgent),
        })
    }
}

impl fmt::Display for Notifications {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.enabled {
            return f.write_str("off, by enabled = false in [notifications]");
        }
        f.write_str("built in, when agy waits for you or a turn ends")?;
        if let Some(least) = self.min_duration {
            write!(
                f,
                "; not for a turn completed in under {}",
                text::duration(least)
            )?;
        }
        if !self.message {
            f.write_str("; without replies and commands")?;
        }
        if self.sound {
            f.write_str("; with sound")?;
        }
        if self.urgent {
            f.write_str("; dialogs, errors and faults pass Do Not Disturb")?;
        }
        Ok(())
    }
}

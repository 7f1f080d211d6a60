//! Whether a conversation is in a turn, and where its row stands between turns.

use super::context::Context;
use super::turn::Turn;
use crate::observation::{Progress, Row, RowOrigin, Status, exceeds};

#[derive(Default)]
pub enum Activity {
    /// We have seen no row yet.
    #[default]
    Unseen,
    /// With where the last turn left the row.
    Idle(Progress),
    /// The row says running, and no turn is (rule 6).
    Stale(Progress),
    Busy(Box<Turn>),
}

impl Activity {
    pub fn turn(&self) -> Option<&Turn> {
        match self {
            Self::Busy(turn) => Some(turn),
            Self::Unseen | Self::Idle(_) | Self::Stale(_) => None,
        }
    }

    /// Between turns, where the last one left the row.
    pub fn rest(&self) -> Option<Progress> {
        match self {
            Self::Idle(rest) | Self::Stale(rest) => Some(*rest),
            Self::Unseen | Self::Busy(_) => None,
        }
    }

    pub fn is_unseen(&self) -> bool {
        matches!(self, Self::Unseen)
    }

    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Stale(_))
    }

    /// Applies a row between turns, before we ask whether a turn has begun.
    pub fn note_row_between_turns(&mut self, row: &Row, context: &Context) {
        let Some(rest) = self.rest() else {
            return;
        };
        let is_running = row.status == Status::Running;
        let is_from_the_past = match context.row_origin() {
            RowOrigin::Refill => !context.is_silent(),
            RowOrigin::Leftover(_) => true,
            RowOrigin::Live | RowOrigin::NewRow | RowOrigin::FirstLook => false,
        };
        if is_from_the_past && is_running {
            *self = Self::Stale(rest.highest(row.progress));
        } else if is_from_the_past {
            *self = Self::Idle(rest.highest(row.progress));
        } else if !is_running {
            *self = Self::Idle(rest);
        }
    }

    /// An idle conversation's row has begun no turn, so the next turn starts from it.
    pub fn note_row_without_turn(&mut self, row: Progress) {
        if let Self::Idle(rest) = self {
            // Fewer steps at a newer time are a rewind. Another agy's copy would be older.
            let is_newer = exceeds(row.modified, rest.modified);
            *rest = if is_newer { row } else { rest.highest(row) };
        }
    }
}

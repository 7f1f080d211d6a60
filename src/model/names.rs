//! The names of events and reasons, and which reasons each event can have.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    #[default]
    ConversationOpen,
    TurnStart,
    Waiting,
    Answered,
    TurnEnd,
    ConversationClose,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Permission,
    Question,
    Approved,
    Denied,
    Dismissed,
    Completed,
    Interrupted,
    Error,
    Limit,
    Exited,
    Switched,
    Unknown,
}

/// Whether the user is looking at agy's terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Focus {
    /// No, or we cannot tell.
    Unknown,
    /// Nothing speaks against it, and a key went to agy's terminal lately.
    Likely,
    Certain,
}

impl Kind {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The reasons that this event can have, the most usual first.
    pub fn reasons(self) -> &'static [Reason] {
        use Reason::*;
        match self {
            Self::ConversationOpen | Self::TurnStart => &[],
            Self::Waiting => &[Permission, Question],
            Self::Answered => &[Approved, Denied, Dismissed, Unknown],
            Self::TurnEnd => &[
                Completed,
                Denied,
                Interrupted,
                Error,
                Limit,
                Exited,
                Unknown,
            ],
            Self::ConversationClose => &[Exited, Switched, Unknown],
        }
    }

    pub fn closes(self) -> bool {
        matches!(
            self,
            Self::Answered | Self::TurnEnd | Self::ConversationClose
        )
    }

    /// How deep its pair lies: a conversation holds a turn, and a turn a dialog.
    pub fn depth(self) -> u8 {
        match self {
            Self::ConversationOpen | Self::ConversationClose => 0,
            Self::TurnStart | Self::TurnEnd => 1,
            Self::Waiting | Self::Answered => 2,
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|kind| same_name(kind.name(), name))
    }
}

impl Reason {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|reason| same_name(reason.name(), name))
    }
}

/// People may type a name in any case, with `-` or `_`.
fn same_name(name: &str, typed: &str) -> bool {
    typed.trim().replace('-', "_").eq_ignore_ascii_case(name)
}

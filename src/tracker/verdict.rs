//! What can be decided of a turn, and the end that its steps show.

use super::steps::TurnSteps;
use super::timer::Wait;
use crate::event::{End, Reason};
use crate::observation::{Call, Run, StepState};

#[derive(Clone, Copy)]
pub enum Decision<'a> {
    Runs,
    /// The row has stopped or gone, and we do not believe it.
    Doubt,
    /// The turn is over when this wait is, unless the files show more by then.
    Wait(Wait),
    End(Verdict<'a>),
}

#[derive(Clone, Copy)]
pub enum Verdict<'a> {
    Denied(&'a Call),
    Run(&'a Run),
    Exited,
    Unknown,
}

impl Decision<'_> {
    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::End(verdict) => Some(verdict.reason()),
            _ => None,
        }
    }
}

impl<'a> Verdict<'a> {
    /// A deny outranks the run's reason, so a failure that may be a deny makes that unknown.
    /// `is_sudden` says that the row stopped when the steps did.
    pub fn of(steps: &TurnSteps<'a>, is_sudden: bool) -> Option<Self> {
        if let Some(call) = steps.denied {
            return Some(Self::Denied(call));
        }
        let (run, mut states) = (steps.run?, steps.tail.iter().map(|step| step.state));
        let failed = is_sudden && steps.refused.map(|it| it.state) == Some(StepState::Failed);
        let is_reworded = failed && matches!(run.reason, Reason::Completed | Reason::Interrupted);
        if is_reworded || states.any(|state| state == StepState::Unreadable) {
            return Some(Self::Unknown);
        }
        Some(Self::Run(run))
    }

    pub fn reason(self) -> Reason {
        match self {
            Self::Denied(_) => Reason::Denied,
            Self::Run(run) => run.reason,
            Self::Exited => Reason::Exited,
            Self::Unknown => Reason::Unknown,
        }
    }
}

/// How a turn of the past ended, if the store shows it.
pub fn end_of(steps: &TurnSteps) -> Option<End> {
    let (reason, time) = (Verdict::of(steps, true)?.reason(), steps.time);
    Some(End { reason, time })
}

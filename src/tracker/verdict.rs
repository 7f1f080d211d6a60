//! Why a turn ended.

use crate::event::{Reason, RunId};
use crate::observation::{Answer, Call, Run, Stretch};

#[derive(Clone, Debug)]
pub struct Verdict {
    pub reason: Reason,
    pub call: Call,
    pub run: Option<RunId>,
}

impl Verdict {
    pub fn bare(reason: Reason) -> Self {
        Self {
            reason,
            call: Call::default(),
            run: None,
        }
    }

    pub fn denied(call: &Call) -> Self {
        Self {
            call: call.clone(),
            ..Self::bare(Reason::Denied)
        }
    }

    pub fn of_run(run: &Run) -> Self {
        let detail = run.error.clone().filter(|_| run.reason == Reason::Error);
        Self {
            reason: run.reason,
            call: Call { tool: None, detail },
            run: Some(run.id),
        }
    }

    /// A deny outranks the run's reason, so a failure that may be a deny makes that unknown.
    pub fn of_stretch(stretch: &Stretch) -> Self {
        let verdict = match (&stretch.deny, &stretch.run) {
            (Some(call), _) => Self::denied(call),
            (None, Some(run)) if !stretch.doubtful => Self::of_run(run),
            (None, _) => Self::bare(Reason::Unknown),
        };
        Self {
            run: stretch.run.as_ref().map(|run| run.id),
            ..verdict
        }
    }

    /// How a dialog that was still open at this end was closed, given what the store shows of it.
    pub fn answer(&self, shown: Option<Answer>) -> Reason {
        match (shown, self.reason) {
            (Some(Answer::Resumed), _) => Reason::Approved,
            (_, Reason::Denied) => Reason::Denied,
            (Some(_), _) | (_, Reason::Interrupted | Reason::Exited) => Reason::Dismissed,
            _ => Reason::Unknown,
        }
    }
}

//! Which of a store's steps and runs are history. It has the one check for a rewind.
//!
//! The store lags the row and can lead it, so a turn's steps are never "the last ones". They are
//! those after the steps that earlier turns have used up.

use jiff::Timestamp;

use super::steps::{self, Cut, TurnSteps};
use crate::event::Reason;
use crate::observation::{Opener, Run, Selection, Start, Step, StepKind, StoreView};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cursor {
    pub place: Place,
    /// Steps before the place that were still open when it passed them. Each may yet ask something.
    pub lingering: Vec<i64>,
    /// Runs up to this one are used up.
    pub after_run: Option<i64>,
    pub anchor: Option<Anchor>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// We have not read the store yet. What ended after this time is news.
    Unknown(Timestamp),
    /// The steps have been written anew. Those made after this time are news.
    Rewound(Option<Timestamp>),
    /// The first step that is not used up.
    Step(i64),
}

impl Default for Place {
    fn default() -> Self {
        Self::Unknown(Timestamp::MAX)
    }
}

/// Steps that we have seen, and that a rewind would change or remove.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Anchor {
    pub opener: Opener,
    pub last: i64,
    pub last_created: Option<Timestamp>,
}

impl Cursor {
    pub fn selection(&self) -> Selection {
        Selection {
            start: match self.place {
                Place::Step(step) => Start::Step(step),
                Place::Unknown(time) | Place::Rewound(Some(time)) => Start::Time(time),
                Place::Rewound(None) => Start::LastTurn,
            },
            also: self.lingering.clone(),
            after_run: self.after_run,
            anchor: self.anchor.map(|anchor| anchor.opener.step),
        }
    }

    /// Returns whether steps that we have seen are gone. The store must then be read again.
    pub fn check_rewind(&mut self, view: &StoreView) -> bool {
        self.after_run = self.after_run.min(view.last_run);
        let is_gone =
            |anchor: &mut Anchor| view.anchor != Some(anchor.opener) || view.end <= anchor.last;
        let Some(anchor) = self.anchor.take_if(is_gone) else {
            return false;
        };
        self.place = Place::Rewound(anchor.last_created.max(anchor.opener.created));
        self.lingering.clear();
        true
    }

    /// Finds the place after a rewind. `turn_at` is the count of a running row.
    pub fn recover(&mut self, view: &StoreView, turn_at: Option<i64>) {
        if let Place::Rewound(time) = self.place {
            let is_new =
                |step: &&Step| step.opener().is_some() && time.is_some() && step.created > time;
            let first = view.steps.iter().find(is_new).map(|step| step.at);
            let place = first.or(turn_at).unwrap_or(view.end).min(view.end);
            self.hold(&view.steps[..view.steps.partition_point(|step| step.at < place)]);
            self.place = Place::Step(place);
        }
    }

    /// The oldest turn in the store that is not history.
    pub fn turn<'a>(&self, view: Option<&'a StoreView>, cut: Cut) -> TurnSteps<'a> {
        let (Place::Step(from), Some(view)) = (self.place, view) else {
            return TurnSteps::default();
        };
        let first = self.lingering.first().copied().unwrap_or(from);
        let steps = &view.steps[view.steps.partition_point(|step| step.at < first)..];
        let runs = &view.runs[view
            .runs
            .partition_point(|run| Some(run.number) <= self.after_run)..];
        steps::first_turn(steps, runs, from..view.end.max(from), cut)
    }

    /// Whether [`Self::turn`] can tell anything.
    pub fn has_read(&self, view: Option<&StoreView>) -> bool {
        matches!(self.place, Place::Step(_)) && view.is_some()
    }

    /// Esc can come before the prompt is stored. Then the turn has a cancelled run and no step.
    pub fn early_esc<'a>(&self, view: &'a StoreView, turn: &TurnSteps) -> Option<&'a Run> {
        let is_new = |run: &&Run| Some(run.number) > self.after_run && run.last_step <= turn.end;
        view.runs
            .iter()
            .rfind(is_new)
            .filter(|run| run.reason == Reason::Interrupted && turn.last.is_none())
    }

    /// Moves up within a turn, so that a read costs no more in a long turn than in a short one.
    /// It stays at a reply that a tool follows, before `keep` and before any run.
    pub fn advance(&mut self, turn: &TurnSteps, keep: Option<i64>) {
        let last_tool = turn
            .steps
            .iter()
            .rposition(|step| step.kind == StepKind::Tool);
        let is_place =
            |step: &Step| step.kind == StepKind::Reply && keep.is_none_or(|keep| step.at <= keep);
        let place = turn.steps[..last_tool.unwrap_or(0)]
            .iter()
            .rposition(is_place);
        if let (Some(place), []) = (place, turn.runs) {
            let open = turn.steps[..place]
                .iter()
                .filter(|step| step.kind == StepKind::Tool && step.is_open());
            self.lingering = open.map(|step| step.at).collect();
            self.place = Place::Step(turn.steps[place].at);
        }
        self.hold(turn.steps);
    }

    /// Moves past a turn.
    pub fn pass(&mut self, turn: &TurnSteps, view: &StoreView) {
        self.hold(turn.steps);
        let last_run = if turn.is_followed() {
            turn.runs.last().map(|run| run.number)
        } else {
            view.last_run
        };
        self.after_run = self.after_run.max(last_run);
        self.lingering.clear();
        self.place = Place::Step(turn.end);
    }

    /// Moves past the steps that the row has counted, even if they reach the store only later.
    pub fn pass_count(&mut self, count: i64) {
        self.lingering.clear();
        self.place = Place::Step(match self.place {
            Place::Step(step) => step.max(count),
            Place::Unknown(_) | Place::Rewound(_) => count,
        });
    }

    /// A turn starts with the row at this count. Steps that an earlier count promised from there
    /// on never came, and a run that points past the store has lost its steps.
    pub fn begin(&mut self, count: i64, view: Option<&StoreView>) {
        if let Place::Step(step) = &mut self.place {
            let seen = self
                .anchor
                .map_or(0, |anchor| anchor.last.saturating_add(1));
            *step = count.max(seen).min(*step);
        }
        if let Some(view) = view
            && view
                .runs
                .last()
                .is_some_and(|run| run.last_step >= view.end.max(count))
        {
            self.after_run = view.last_run;
        }
    }

    fn hold(&mut self, steps: &[Step]) {
        let opener = steps.iter().rev().find_map(Step::opener);
        let opener = opener.or(self.anchor.map(|anchor| anchor.opener));
        let last = steps.iter().rfind(|step| step.kind != StepKind::Aside);
        if let (Some(opener), Some(last)) = (opener, last) {
            self.anchor = Some(Anchor {
                opener,
                last: last.at,
                last_created: last.created,
            });
        }
    }
}

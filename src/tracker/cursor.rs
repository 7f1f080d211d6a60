//! Which of a store's steps and executions earlier turns have used up, and the check for a rewind.
//!
//! The store can lag the row or lead it, so a turn's steps are never "the last ones". They are those
//! after the steps that are used up.

use std::mem;

use jiff::Timestamp;

use super::context::Context;
use super::split::Splitter;
use super::steps::TurnSteps;
use crate::observation::{
    Execution, LoggedDeny, Opener, PAGE, Selection, Start, Step, StepKind, Store, StoreView, higher,
};

/// Of a turn with more steps than this, and of what follows it, only the store's newest steps are read.
const LARGEST_PAGE: usize = 32_768;

#[derive(Clone)]
pub struct Cursor {
    /// The first step that is not used up, or the time to find it by.
    position: Position,
    /// Earlier steps that were still open when the cursor passed them. Each may yet ask something.
    lingering: Vec<i64>,
    /// The executions up to this one are used up.
    after_execution: Option<i64>,
    anchor: Option<Anchor>,
    /// One past the store's last step, at the last read.
    store_end: i64,
    /// An Esc adds no line to the transcript, so an earlier turn's deny can stay at its end.
    used_deny: Option<LoggedDeny>,
    /// How many steps the next read takes. `None` once the largest page has been too small.
    page: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Position {
    /// The store has not been read yet, or was rewound. The steps after this time are news.
    After(Timestamp),
    Step(i64),
}

/// The last opener and the last step that we have seen. A rewind changes or removes them.
pub type Anchor = (Opener, i64);

impl Cursor {
    pub fn new(position: Position) -> Self {
        Self::restored(position, Vec::new(), None, None)
    }

    pub fn restored(
        position: Position,
        lingering: Vec<i64>,
        after_execution: Option<i64>,
        anchor: Option<Anchor>,
    ) -> Self {
        Self {
            position,
            lingering,
            after_execution,
            anchor,
            store_end: 0,
            used_deny: None,
            page: Some(PAGE),
        }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn next_step(&self) -> Option<i64> {
        match self.position {
            Position::After(_) => None,
            Position::Step(step) => Some(step),
        }
    }

    pub fn lingering(&self) -> &[i64] {
        &self.lingering
    }

    pub fn after_execution(&self) -> Option<i64> {
        self.after_execution
    }

    pub fn anchor(&self) -> Option<Anchor> {
        self.anchor
    }

    /// The part of the store that the next read must give.
    pub fn selection(&self) -> Selection {
        Selection {
            start: match self.position {
                Position::After(time) => Start::Time(time),
                Position::Step(step) => Start::Step(step),
            },
            page: self.page,
            also: self.lingering.clone(),
            after_execution: self.after_execution,
            anchor: self.anchor.map(|(opener, _)| opener.step),
        }
    }

    /// The oldest turn in the store that is not used up.
    pub fn turn<'a>(&self, store: &'a Store, splitter: &Splitter) -> TurnSteps<'a> {
        let (Some(next), Some(view)) = (self.next_step(), store.view()) else {
            let is_new = |deny: &&LoggedDeny| Some(*deny) != self.used_deny.as_ref();
            return TurnSteps::from_transcript(store.logged_deny().filter(is_new));
        };
        let first = self.lingering.first().copied().unwrap_or(next);
        let used_steps = view.steps.partition_point(|step| step.at < first);
        let used_executions = view.executions.partition_point(|it| self.has_used(it));
        splitter.first_turn(
            &view.steps[used_steps..],
            &view.executions[used_executions..],
            next..view.end.max(next),
        )
    }

    /// Whether the store has more steps than the read has given.
    pub fn is_page_cut(&self, store: &Store) -> bool {
        let Some(view) = store.view() else {
            return false;
        };
        let is_on_page = |step: &&Step| self.next_step().is_none_or(|next| step.at >= next);
        let last = view.steps.last().filter(is_on_page);
        last.is_some_and(|last| last.at < view.end - 1)
    }

    pub fn can_enlarge_page(&self) -> bool {
        self.page.is_some_and(|size| size < LARGEST_PAGE)
    }

    /// The page has ended in the middle of the first turn.
    pub fn note_page_too_small(&mut self) {
        self.page = match self.page {
            Some(size) if self.can_enlarge_page() => Some(size * 4),
            _ => None,
        };
    }

    /// After a read of only the newest steps, moves up to them. Returns whether any are lost.
    pub fn skip_unread_steps(&mut self, view: &StoreView) -> bool {
        let next = self.next_step().unwrap_or(0);
        let first_read = view.steps.iter().find(|step| step.at >= next);
        match first_read {
            Some(first) if self.page.is_none() && first.at > next => {
                if self.next_step().is_some() {
                    self.pass_count(first.at);
                }
                true
            }
            _ => false,
        }
    }

    fn has_used(&self, execution: &Execution) -> bool {
        self.after_execution
            .is_some_and(|used| execution.number <= used)
    }

    /// Returns whether steps that we have seen are gone. [`Self::note_rewind`] must then follow.
    pub fn check_for_rewind(&mut self, view: &StoreView) -> bool {
        // If executions are gone, their numbers will be used again.
        self.after_execution = match (self.after_execution, view.last_execution) {
            (Some(used), Some(last)) => Some(used.min(last)),
            _ => None,
        };
        let earlier_end = mem::replace(&mut self.store_end, view.end);
        match self.anchor {
            Some((opener, last)) => view.anchor != Some(opener) || view.end <= last,
            // Steps can be passed by the row's count alone, as a fork's are, and leave no anchor.
            None => view.end < earlier_end,
        }
    }

    /// Gives up the position, which is then found again by time.
    pub fn note_rewind(&mut self, context: &Context) {
        let last_opened = self.anchor.take().and_then(|(opener, _)| opener.created);
        let read_until = context.read_until();
        let since = last_opened.map_or(read_until, |time| time.max(read_until));
        self.position = Position::After(since);
        self.lingering.clear();
    }

    /// Takes the first step of a read that started from a time.
    pub fn start_at_first_step(&mut self, view: &StoreView) {
        let first = view.steps.first().map_or(view.end, |step| step.at);
        self.position = Position::Step(first);
    }

    /// A turn starts with the row at this count.
    pub fn note_turn_start(&mut self, count: i64, store: &Store) {
        // An earlier count may have promised steps from here on, which never came.
        if let Position::Step(next) = self.position {
            let seen_end = self.anchor.map_or(0, |(_, last)| last.saturating_add(1));
            self.position = Position::Step(next.min(count.max(seen_end)));
        }
        // An execution that points past the store has lost its steps to a rewind.
        if let Some(view) = store.view()
            && let Some(last) = view.executions.last()
            && last.last_step >= view.end.max(count)
        {
            self.after_execution = view.last_execution;
        }
    }

    /// Moves up within a turn, so that a read costs no more in a long turn than in a short one. It
    /// stops at the last reply that a tool follows, and stays put in a dialog and after an execution.
    pub fn advance_within(&mut self, turn: &TurnSteps, is_in_dialog: bool) {
        let steps = turn.all();
        self.move_anchor(steps);
        if is_in_dialog || !turn.executions().is_empty() {
            return;
        }
        let Some(tool) = steps.iter().rposition(|step| step.kind == StepKind::Tool) else {
            return;
        };
        let is_reply = |step: &Step| step.kind == StepKind::Reply;
        let Some(reply) = steps[..tool].iter().rposition(is_reply) else {
            return;
        };
        self.move_to(steps[reply].at);
        self.lingering = steps[..reply]
            .iter()
            .filter(|step| step.kind == StepKind::Tool && step.is_open())
            .map(|step| step.at)
            .collect();
    }

    /// Moves past a turn of this store.
    pub fn pass_turn(&mut self, turn: &TurnSteps, store: &Store) {
        if let Some(deny) = turn.logged_deny() {
            self.used_deny = Some(deny.clone());
        }
        let Some(view) = store.view().filter(|_| turn.is_read()) else {
            return;
        };
        let last_execution = if turn.is_followed() {
            let own = turn.executions().last().or(turn.early_esc());
            own.map(|execution| execution.number)
        } else {
            view.last_execution
        };
        self.after_execution = higher(self.after_execution, last_execution);
        self.move_anchor(turn.all());
        self.pass_count(turn.end());
    }

    /// Moves past the steps that the row has counted, even if they reach the store only later.
    pub fn pass_count(&mut self, count: i64) {
        let next = self.next_step().unwrap_or(0).max(count).max(0);
        self.move_to(next);
        self.lingering.clear();
    }

    fn move_to(&mut self, step: i64) {
        if self.next_step() != Some(step) {
            self.page = Some(PAGE);
        }
        self.position = Position::Step(step);
    }

    fn move_anchor(&mut self, steps: &[Step]) {
        for step in steps.iter().filter(|step| step.kind != StepKind::Aside) {
            let last_opener = self.anchor.map(|(opener, _)| opener);
            if let Some(opener) = step.opener().or(last_opener) {
                self.anchor = Some((opener, step.at));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::tracker::test_reads::{ASKS, play};

    #[test]
    fn a_rewind_takes_a_turns_reason_with_it() {
        let whys = play(&[
            ASKS,
            (200, "idle 0", "", "answered:unknown turn_end:unknown"),
        ]);
        assert_eq!(whys, ["steps that we had seen are gone, as after a rewind"]);
    }
}

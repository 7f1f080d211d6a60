//! One conversation: what is open in it, and the events that each observation adds.

use std::mem;

use jiff::Timestamp;

use super::context::Context;
use super::dialogs::Dialogs;
use super::end::{self, Decision};
use super::observation::{
    Lock, LoggedDeny, Mark, Observation, Process, Row, Selection, Status, StoreView,
};
use super::outbox::{Conclusions, Outbox};
use super::owner::{Owner, Pair};
use super::segment::{Circumstances, segment};
use super::start::{Evidence, Rest};
use super::steps::TurnSteps;
use super::timer::LAG;
use super::turn::Turn;
use super::turn_events;
use super::window::Window;
use crate::model::moment::{Moment, ReadTime, Steady};
use crate::model::{End, Event, Kind, Reason, Snapshot, Terminal};
use crate::text::clean;

#[derive(Clone)]
pub struct Conversation {
    pub(super) mark: Mark,
    pub(super) owner: Owner,
    pub(super) turn: Option<Turn>,
    pub(super) dialogs: Dialogs,
    /// Between reads there is one only in a turn that has steps, and between two pages.
    pub(super) window: Option<Window>,
    /// As it was last seen.
    pub(super) row: Row,
    pub(super) rest: Option<Rest>,
    pub(super) last_end: Option<End>,
    /// An Esc adds no line to the transcript, so an earlier turn's deny can stay at its end.
    used_deny: Option<LoggedDeny>,
    /// When we last had all of its news. `None` at rest, where we do not read each change.
    watched_until: Option<Steady>,
    /// When to read it again, even if no file changes.
    deadline: Option<Steady>,
    /// Something could not be read, and no event has said so yet.
    has_lost_turns: bool,
}

/// Whether the same observation may show more.
#[derive(PartialEq)]
enum Flow {
    GoOn,
    Done,
}

impl Conversation {
    pub fn new(mark: Mark) -> Self {
        Self {
            mark,
            owner: Owner::default(),
            turn: None,
            dialogs: Dialogs::default(),
            window: None,
            row: Row::default(),
            rest: None,
            last_end: None,
            used_deny: None,
            watched_until: None,
            deadline: None,
            has_lost_turns: false,
        }
    }

    pub fn mark(&self) -> Mark {
        self.mark
    }

    /// If nothing of it has been read since it was made with `old`, it starts from `new` instead.
    pub fn replace_mark(&mut self, old: Mark, new: Mark) {
        if self.mark == old {
            self.mark = new;
        }
    }

    /// The part of the store that the next read must give.
    pub fn selection(&self) -> Selection {
        let window = self.window.as_ref();
        Selection {
            mark: self.mark,
            has_own_steps: self.has_turn_with_steps() || self.last_end.is_some(),
            from: window.map(|window| window.next),
            also: window.map(|it| it.kept.clone()).unwrap_or_default(),
            after_execution: window.map_or(self.mark.execution, |it| it.after_execution),
        }
    }

    /// The process that holds it, or held it last.
    pub fn process(&self) -> Option<&Process> {
        self.owner.process()
    }

    pub fn is_in_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub fn has_open_pairs(&self) -> bool {
        self.is_in_turn() || self.owner.has_open_pair()
    }

    /// Whether nothing is open or awaited in it.
    pub fn is_at_rest(&self) -> bool {
        !self.has_open_pairs() && self.deadline.is_none()
    }

    /// Whether its process has let go, and we do not yet know if it has exited.
    pub fn is_leaving(&self) -> bool {
        self.owner.is_leaving()
    }

    /// Whether a killed agy has left its row running.
    pub fn has_stale_row(&self) -> bool {
        !self.is_in_turn() && self.rest.is_some_and(|rest| rest.is_running)
    }

    /// Whether its row counts steps that the store had yet to show.
    pub fn awaits_steps(&self) -> bool {
        let counted = self.rest.and_then(|rest| rest.progress.steps);
        self.mark.step.is_some() && counted > self.mark.step
    }

    /// Whether a row with this status and time is the one that we saw last between turns.
    pub fn knows_row(&self, status: Status, modified: Option<Timestamp>) -> bool {
        self.rest.is_some_and(|rest| {
            rest.is_running == (status == Status::Running) && rest.progress.modified == modified
        })
    }

    /// agy's time for the last thing that we have told of it.
    pub fn told_until(&self) -> Timestamp {
        let row_time = self.rest.and_then(|rest| rest.progress.modified);
        row_time.map_or(self.mark.time, |time| time.max(self.mark.time))
    }

    /// When it must next be observed, even if no file changes.
    pub fn deadline(&self) -> Option<Steady> {
        self.deadline
    }

    /// Whether it waits for another page, or for agy's files to agree. A longer wait is for agy to do
    /// something new.
    pub fn is_settling(&self, now: Steady) -> bool {
        self.deadline.is_some_and(|at| at <= now + LAG)
    }

    /// What is open in it. `now` dates a pair whose start we do not know.
    pub fn snapshot(&self, id: &str, now: Timestamp) -> Snapshot {
        let opening = |kind, since: Option<Moment>| {
            let began = since.map(|since| since.wall);
            let mut event = Event::new(kind, id, began.unwrap_or(now));
            event.began = began;
            self.describe(&mut event);
            event
        };
        let mut pairs = Vec::new();
        if let Pair::Open { since } = self.owner.pair() {
            pairs.push(opening(Kind::ConversationOpen, since));
        }
        if let Some(turn) = &self.turn {
            let mut start = opening(Kind::TurnStart, turn.since);
            start.tool.clone_from(&turn.open_call.tool);
            start.detail.clone_from(&turn.open_call.detail);
            pairs.push(start);
        }
        if let Some(dialog) = &self.dialogs.open {
            let mut waiting = opening(Kind::Waiting, dialog.since);
            self.dialogs.describe_open(&mut waiting);
            pairs.push(waiting);
        }
        Snapshot {
            pairs,
            last_end: self.last_end,
        }
    }

    /// Gives an event the fields that come from the row and the process.
    fn describe(&self, event: &mut Event) {
        let process = self.owner.process();
        event.workspaces = self.row.workspaces.iter().map(Into::into).collect();
        if event.workspaces.is_empty() {
            let cwd = process.and_then(|process| process.cwd.as_ref());
            event.workspaces.extend(cwd.map(Into::into));
        }
        event.parent_id = self.row.parent.as_deref().map(clean);
        event.title.clone_from(&self.row.title);
        event.step_count = self.row.progress.steps;
        event.nested = process.is_some_and(|process| process.nested);
        event.headless = process.and_then(|process| process.headless);
        event.terminal = process.map(Terminal::of).unwrap_or_default();
    }

    pub fn observe(&mut self, id: &str, observation: &Observation, time: ReadTime) -> Conclusions {
        let context = &Context::new(observation, self.mark, time, self.watched_until);
        let mut outbox = Outbox::new(id, context);
        self.deadline = None;
        self.note_unreadable_gap(context, &mut outbox);
        if let Some(row) = context.row() {
            self.row.clone_from(row);
        }
        self.note_lock(context, &mut outbox);
        if self.was_turn_rewound(context) {
            outbox.explain("steps that we had seen are gone, as after a rewind");
            self.end_turn(&TurnSteps::default(), Reason::Unknown, context, &mut outbox);
            self.deadline = Some(context.now().steady);
        } else {
            self.play(context, &mut outbox);
        }

        if self.is_at_rest() {
            self.watched_until = None;
        } else if self.deadline.is_none() {
            self.watched_until = Some(time.began);
        }
        let mut conclusions = outbox.finish();
        if let Some(first) = conclusions.events.first_mut() {
            first.catch_up.follows_lost_turns = mem::take(&mut self.has_lost_turns);
        }
        conclusions
    }

    /// Without the store, a row that has advanced in a gap does not tell how many turns there were.
    fn note_unreadable_gap(&mut self, context: &Context, outbox: &mut Outbox) {
        let (Some(row), None) = (context.row(), context.view()) else {
            return;
        };
        let modified = row.progress.modified;
        let has_advanced = row.progress != self.row.progress
            && modified.is_some_and(|time| time > self.told_until());
        if has_advanced && context.is_late(context.date(modified)) {
            outbox.explain("the row advanced in a gap, and the store cannot be read");
            self.has_lost_turns = true;
        }
    }

    fn note_lock(&mut self, context: &Context, outbox: &mut Outbox) {
        self.owner.note_lock(context);
        self.describe(outbox.template());
        if self.owner.is_absent() && self.shows_unseen_holder(context) {
            outbox.explain("a process has held the lock and let go unseen");
            self.owner.note_unseen_holder(context);
        }
    }

    fn shows_unseen_holder(&self, context: &Context) -> bool {
        match (context.lock(), &self.turn) {
            (Lock::Abandoned, None) => true,
            // The close of a lock file and the row's write reach us apart, in either order. A turn
            // that began longer ago than that is not the work of the process that closed the file.
            (Lock::Abandoned, Some(turn)) => context.now().steady < turn.noticed_at + LAG,
            // Whoever worked in it while no daemon ran has left.
            (Lock::Free, None) => context.gap_began().is_some(),
            _ => false,
        }
    }

    fn has_turn_with_steps(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.has_steps)
    }

    fn was_turn_rewound(&self, context: &Context) -> bool {
        let Some(view) = context.view().filter(|_| self.has_turn_with_steps()) else {
            return false;
        };
        // A step that was still open may have been given its time only now.
        let is_redated = view.news < view.end && self.dialogs.unsettled.contains_key(&view.news);
        Some(view.news) < self.mark.step && !is_redated
    }

    /// One observation can show many turns, and several holders.
    fn play(&mut self, context: &Context, outbox: &mut Outbox) {
        if let Some(view) = context.view() {
            self.place_mark(view, context);
            let window = || Window::new(view.page.start, self.mark.execution);
            self.window.get_or_insert_with(window);
        }
        if self.pass_over_past(context) {
            self.note_earlier_holder(context, outbox);
            while self.play_step(context, outbox) == Flow::GoOn {}
        }

        let can_go_on = self.is_in_turn() || context.row().is_some();
        let has_more = context.is_cut() && can_go_on;
        if has_more && self.deadline.is_none() {
            self.deadline = Some(context.now().steady);
        }
        if !has_more && !self.has_turn_with_steps() {
            self.window = None;
        }
    }

    /// Gives a mark that had only a time its step, and moves it back after a rewind.
    fn place_mark(&mut self, view: &StoreView, context: &Context) {
        let Some(step) = self.mark.step else {
            self.mark.step = Some(view.news);
            self.mark.time = view.told_until.unwrap_or(self.mark.time);
            return;
        };
        // A store that shrinks while no agy has it is being restored, and its steps will be back.
        if !context.lock().is_free() {
            let count = self.row.progress.steps.unwrap_or(0);
            self.mark.step = Some(step.min(view.end.max(count)));
            // If executions are gone, their numbers will be used again.
            self.mark.execution = self.mark.execution.min(view.last_execution);
        }
    }

    /// At the first read of a store, passes the turns that are no news, unless the last one is still
    /// in progress. Returns false if that takes another page.
    fn pass_over_past(&mut self, context: &Context) -> bool {
        loop {
            let steps = self.steps(context);
            if self.has_turn_with_steps() || !context.is_past(&steps) {
                return true;
            }
            if context.is_cut() && !steps.is_followed() {
                self.leave_behind(&steps, context);
                return false;
            }
            let evidence = self.evidence(&steps, context);
            if evidence.is_some_and(|evidence| evidence.is_past_turn_open()) {
                return true;
            }
            self.last_end = steps.shown_end(true);
            self.pass(&steps, context);
        }
    }

    /// Steps that are older than a new holder are those of a process that we never saw.
    fn note_earlier_holder(&mut self, context: &Context, outbox: &mut Outbox) {
        let is_earlier = |steps: TurnSteps| steps.has_work() && steps.predates(context.holder());
        if self.owner.is_unannounced() && is_earlier(self.steps(context)) {
            outbox.explain("another process had the lock before this one, unseen");
            self.owner.note_unseen_holder(context);
        }
    }

    fn play_step(&mut self, context: &Context, outbox: &mut Outbox) -> Flow {
        let steps = self.steps(context);
        match self.turn {
            Some(_) => self.follow_turn(&steps, context, outbox),
            None => self.await_turn(&steps, context, outbox),
        }
    }

    /// The steps of the announced turn, or else of the next.
    fn steps<'a>(&self, context: &Context<'a>) -> TurnSteps<'a> {
        let (Some(window), Some(view)) = (&self.window, context.view()) else {
            let is_new = |deny: &&LoggedDeny| Some(*deny) != self.used_deny.as_ref();
            return TurnSteps::from_transcript(context.store().logged_deny().filter(is_new));
        };
        let told = if self.has_turn_with_steps() {
            view.news
        } else {
            0
        };
        let unsettled = Vec::from_iter(self.dialogs.unsettled.keys().copied());
        let is_running = self.row.status == Status::Running && context.is_row_as_new_as_store();
        let circumstances = Circumstances {
            holder: context.holder(),
            released_before: self.owner.is_released().then_some(view.news),
            began: self.turn.as_ref().and_then(|turn| Some(turn.since?.wall)),
            settled: (told.max(window.next), &unsettled),
            first_news: (!self.has_turn_with_steps()).then_some(view.news),
            running_count: self.row.progress.steps.filter(|_| is_running),
            seen: self.turn.as_ref().map(|turn| turn.seen).unwrap_or_default(),
        };
        let used_steps = view.steps.partition_point(|step| step.at < window.first);
        let executions = &view.executions;
        let used = executions.partition_point(|it| Some(it.number) <= window.after_execution);
        let steps = segment(
            &view.steps[used_steps..],
            &executions[used..],
            window.first..view.page.end.max(window.first),
            &circumstances,
        );
        match self.owner.process().and_then(|process| process.headless) {
            Some(true) => steps.with_no_user(),
            _ => steps,
        }
    }

    fn evidence<'a>(&'a self, steps: &'a TurnSteps, context: &'a Context) -> Option<Evidence<'a>> {
        Some(Evidence {
            row: context.row()?,
            rest: self.rest,
            steps,
            mark: self.mark,
            owner: &self.owner,
            context,
        })
    }

    /// Between turns, fires a holder's coming or going, or the next turn's start.
    fn await_turn(&mut self, steps: &TurnSteps, context: &Context, outbox: &mut Outbox) -> Flow {
        self.describe(outbox.template());
        self.owner.announce_open(context, outbox);
        if let Some(why) = self.evidence(steps, context).and_then(|it| it.decide()) {
            outbox.explain(why);
            self.begin_turn(steps, context, outbox);
            return Flow::GoOn;
        }
        if self.owner.is_released() {
            self.deadline = self.owner.close(context, outbox);
            return match self.deadline {
                Some(_) => Flow::Done,
                None => Flow::GoOn,
            };
        }
        self.note_no_turn(steps, context);
        Flow::Done
    }

    fn begin_turn(&mut self, steps: &TurnSteps, context: &Context, outbox: &mut Outbox) {
        // An execution that points past the store has lost its steps to a rewind.
        if let (Some(view), Some(window)) = (context.view(), &mut self.window)
            && let Some(last) = view.executions.last()
            && last.last_step >= view.end.max(1)
        {
            self.mark.execution = view.last_execution;
            window.after_execution = view.last_execution;
        }
        let rest = self.rest.unwrap_or_default().progress;
        let turn = Turn::begin(&self.row, rest, steps, context);
        turn_events::announce_start(&turn, steps, context, outbox);
        self.turn = Some(turn);
    }

    fn note_no_turn(&mut self, steps: &TurnSteps, context: &Context) {
        let Some(row) = context.row() else {
            // If a refill brings the row back, it is judged as a new one.
            self.rest
                .take_if(|rest| rest.is_running && context.is_row_missing());
            return;
        };
        self.rest = Some(Rest::after(self.rest, row));
        // Bookkeeping, and the last turn's tools, are no part of the next turn.
        if !steps.has_begun() {
            self.pass(steps, context);
        }
    }

    /// Fires the events of the announced turn's dialogs, and its end.
    fn follow_turn(&mut self, steps: &TurnSteps, context: &Context, outbox: &mut Outbox) -> Flow {
        // After a restart the turn's steps are added up again, before anything is decided.
        if context.view().is_some_and(|view| view.page.end < view.news) {
            self.leave_behind(steps, context);
            return Flow::Done;
        }
        let Some(turn) = &mut self.turn else {
            return Flow::Done;
        };
        turn.note_row(steps, &self.owner, context);
        turn.note_steps(steps, context.now().steady);
        let (decision, why) = end::decide(turn, steps, &self.owner, context);
        outbox.explain(why);
        let ends_at = match decision {
            Decision::End(reason) => {
                self.end_turn(steps, reason, context, outbox);
                return Flow::GoOn;
            }
            Decision::Wait(until) => Some(until),
            Decision::Running | Decision::Doubt => None,
        };
        let answered_at = self.dialogs.follow(steps, decision, context, outbox);
        if !context.is_cut() {
            self.deadline = [ends_at, answered_at].into_iter().flatten().min();
        }
        if self.has_turn_with_steps() || context.is_cut() {
            self.leave_behind(steps, context);
        }
        Flow::Done
    }

    fn end_turn(
        &mut self,
        steps: &TurnSteps,
        reason: Reason,
        context: &Context,
        outbox: &mut Outbox,
    ) {
        let Some(turn) = self.turn.take() else {
            return;
        };
        self.dialogs
            .follow(steps, Decision::End(reason), context, outbox);
        let whole = (self.window.as_ref(), steps);
        let ended = turn_events::announce_end(&turn, whole, reason, context, outbox);
        self.last_end = Some(End {
            reason,
            time: Some(ended.wall),
        });
        let progress = turn_events::progress_at_end(&turn, steps);
        self.rest = Some(Rest {
            is_running: turn.stop().is_none() && self.row.status == Status::Running,
            progress,
        });
        self.pass(steps, context);

        // A turn that the row alone has told is no news when the store shows it after all.
        let is_store_behind = progress.steps > Some(steps.end()) && !self.owner.is_released();
        if context.view().is_none() {
            self.mark = Mark::at(context.now().wall);
        } else if steps.is_read() && is_store_behind && !steps.is_followed() && !steps.is_halted() {
            self.mark.step = progress.steps;
            self.mark.time = context.now().wall;
        }
    }

    /// Moves up within a turn.
    fn leave_behind(&mut self, steps: &TurnSteps, context: &Context) {
        self.dialogs.settle(steps, context);
        self.move_mark(steps, context);
        if let Some(window) = self.window.as_mut().filter(|_| steps.is_read()) {
            window.advance(steps, self.dialogs.unsettled.keys().copied());
        }
    }

    /// Moves past a turn, or past steps that are none.
    fn pass(&mut self, steps: &TurnSteps, context: &Context) {
        self.dialogs.unsettled.clear();
        if let Some(deny) = steps.logged_deny() {
            self.used_deny = Some(deny.clone());
        }
        let window = self.window.take().filter(|_| steps.is_read());
        let (Some(view), Some(window)) = (context.view(), window) else {
            return;
        };
        let used = if steps.is_followed() || context.is_cut() {
            let own = view
                .executions
                .iter()
                .rfind(|it| it.last_step < steps.end());
            own.map(|execution| execution.number)
        } else {
            view.last_execution
        };
        self.mark.execution = window.after_execution.max(used);
        self.move_mark(steps, context);
        self.window = Some(Window::new(steps.end(), self.mark.execution));
    }

    fn move_mark(&mut self, steps: &TurnSteps, context: &Context) {
        if steps.all().last().is_some_and(|it| !context.is_told(it.at)) {
            let newest = steps.all().iter().filter_map(|step| step.created).max();
            self.mark.step = Some(steps.end());
            self.mark.time = newest.map_or(self.mark.time, |time| time.max(self.mark.time));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::tracker::observation::PAGE;
    use crate::tracker::test_reads::*;

    #[test]
    fn the_snapshot_has_the_call_that_a_turn_is_in_and_the_event_does_not() {
        let mut conversation = opened();
        let mut read = |words| {
            let mut view = store(words);
            view.steps[2].call.tool = Some("run_command".into());
            let events = observe(&mut conversation, 100, observation("running 3", view)).events;
            assert!(events.iter().all(|event| event.tool.is_none()));
            conversation.snapshot("c", time(100)).pairs[1].tool.clone()
        };
        assert_eq!(read("prompt reply Active").unwrap(), "run_command");
        assert_eq!(read("prompt reply Done"), None);
    }

    #[test]
    fn a_rewind_takes_a_turns_reason_with_it() {
        let whys = play(&[
            ASKS,
            (200, "idle 0", "", "answered:unknown turn_end:unknown"),
        ]);
        assert_eq!(whys, ["steps that we had seen are gone, as after a rewind"]);
    }

    #[test]
    fn each_read_of_a_long_turn_takes_one_page_and_a_few_steps_again() {
        let round = "reply Done Failed reply completed message ";
        let words = format!("prompt {} reply error", round.repeat(1000));
        let (mut conversation, mut events) = (opened(), Vec::new());
        for _ in 0..5002_usize.div_ceil(PAGE) {
            assert!(conversation.selection().also.len() <= 4);
            let whole = observation("idle 5002", store(&words));
            events.extend(observe(&mut conversation, 61_000, whole).events);
        }
        assert_eq!(names(&events), "turn_start turn_end:error");
        assert_eq!(events[1].record.continuations, 1000);
        assert_eq!(events[1].record.steps, 0..5002);
    }
}

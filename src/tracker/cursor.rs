//! Which of a store's steps and runs belong to the turn at hand, and which are history.
//!
//! The store lags the row and can lead it, so this is never "the last steps". A turn owns the
//! stretches after those that earlier turns have used up.

use serde::{Deserialize, Serialize};

use crate::observation::{Dialog, Ledger, Opener, Process, Run, Stretch, Wanted};

/// More turns than can end while the store lags.
const MAX_IDLE_COUNTS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// A stretch that opens below this step is used up.
    floor: Option<i64>,
    /// The row had counted this many steps while at rest. What has ended below it is history, even
    /// if it reaches the store only later.
    counted: Option<i64>,
    /// `counted` comes from a running row, so it may include steps of this turn.
    unsure: bool,
    /// Runs up to this one are used up.
    after_run: Option<i64>,
    /// Dialogs and runs below this step are history.
    spent: i64,
    /// The last used stretch and its last step. A rewind changes or removes them.
    anchor: Option<(Opener, i64)>,
    /// The counts of recent IDLE rows, believed or not. A system message after a run that ended at
    /// one of them opens a new turn. After any other run, it is a Stop hook that continues the turn.
    idle_counts: Vec<i64>,
}

/// One turn as the store tells it.
#[derive(Clone, Copy, Default)]
pub struct Account<'a> {
    pub stretches: &'a [Stretch],
    /// Where the next turn has begun, if it has. Then this one has no more to come.
    pub next: Option<&'a Stretch>,
}

/// Where the next turn begins, besides at a prompt that follows an end.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub at_step: Option<i64>,
    /// At any prompt after this step, whether or not an end comes before it.
    pub at_prompt_after: Option<i64>,
}

impl Cursor {
    /// For a conversation whose first sight is in mid-turn.
    pub fn in_turn(steps: Option<i64>) -> Self {
        Self {
            counted: steps,
            unsure: true,
            ..Self::default()
        }
    }

    /// For a conversation at rest. A last stretch that has not ended stays in play: its prompt may
    /// have come before its row, or another agy may have written the row IDLE.
    pub fn at_rest(ledger: Option<&Ledger>, steps: Option<i64>, holder: Option<&Process>) -> Self {
        let mut cursor = Self::past(ledger, steps);
        if let Some(last) = ledger
            .and_then(|ledger| ledger.stretches.last())
            .filter(|last| !last.has_ended() && !is_older(last, holder))
        {
            cursor.floor = Some(last.opener.step);
        }
        cursor
    }

    /// With everything that the store and the row hold now as history.
    pub fn past(ledger: Option<&Ledger>, steps: Option<i64>) -> Self {
        let mut cursor = Self {
            counted: steps,
            spent: steps.unwrap_or(0),
            ..Self::default()
        };
        if let Some(ledger) = ledger {
            (cursor.floor, cursor.after_run, cursor.spent) = (Some(0), ledger.last_run, ledger.end);
            ledger
                .stretches
                .last()
                .into_iter()
                .for_each(|last| cursor.use_up(last));
        }
        cursor
    }

    pub fn wanted(&self) -> Wanted {
        Wanted {
            from_step: self.floor.or(self.counted),
            after_run: self.after_run,
            anchor: self.anchor.map(|(opener, _)| opener.step),
            ..Wanted::default()
        }
    }

    /// Such a stretch looks unfinished, as its run is no longer asked for.
    pub fn has_used(&self, stretch: &Stretch) -> bool {
        self.anchor
            .is_some_and(|(opener, _)| opener == stretch.opener && Some(opener.step) < self.floor)
    }

    /// Becomes `fresh`, unless the store ends where this cursor left it. Then this one knows more.
    pub fn start_over(&mut self, ledger: Option<&Ledger>, fresh: Self) {
        if !ledger
            .and_then(|ledger| ledger.stretches.last())
            .is_some_and(|last| self.has_used(last))
        {
            *self = Self {
                after_run: self.after_run.max(fresh.after_run),
                ..fresh
            };
        }
    }

    /// Whether steps that we have used up are gone or have been written anew.
    pub fn is_rewound(&self, ledger: &Ledger) -> bool {
        self.anchor
            .is_some_and(|(opener, last)| ledger.anchor != Some(opener) || ledger.end <= last)
    }

    /// For a turn that follows a rewind. The old runs stay used up, as they point at reused indexes.
    pub fn rewound_to(&self, steps: Option<i64>) -> Self {
        Self {
            after_run: self.after_run,
            ..Self::in_turn(steps)
        }
    }

    /// For a rewind with the row at rest. A prompt written since may have come before its row.
    pub fn rewound_at_rest(&self, ledger: &Ledger, steps: Option<i64>) -> Self {
        let used = self.anchor.and_then(|(opener, _)| opener.created);
        let last = ledger.stretches.last().and_then(|last| last.opener.created);
        if used.is_some() && last > used {
            Self::at_rest(Some(ledger), steps, None)
        } else {
            Self::past(Some(ledger), None)
        }
    }

    /// A run or a count that points past both the store and a row at rest has lost its steps to a rewind.
    pub fn pass_rewound(&mut self, ledger: &Ledger, steps: Option<i64>) {
        let end = ledger.end.max(steps.unwrap_or(i64::MAX));
        self.idle_counts.retain(|&count| count <= end);
        if ledger
            .new_run
            .as_ref()
            .is_some_and(|run| run.last_step >= end)
        {
            self.after_run = ledger.last_run;
        }
    }

    /// A turn starts with the row at this count. If that is lower than before, agy has rewound.
    pub fn note_start(&mut self, steps: Option<i64>) {
        self.counted = self.counted.min(steps);
    }

    pub fn note_idle(&mut self, steps: Option<i64>) {
        if let Some(steps) = steps.filter(|steps| !self.idle_counts.contains(steps)) {
            self.idle_counts.insert(0, steps);
            self.idle_counts.truncate(MAX_IDLE_COUNTS);
        }
    }

    /// Learns from each ledger what could not be known before it.
    pub fn note(&mut self, ledger: &Ledger, holder: Option<&Process>) {
        self.after_run = self.after_run.min(ledger.last_run);
        if !std::mem::take(&mut self.unsure) {
            return;
        }
        let counted = self.counted.take().unwrap_or(i64::MAX);
        match ledger.stretches.last() {
            None => self.floor = Some(0),
            Some(last)
                if (last.opener.step <= counted && is_older(last, holder))
                    || (last.opener.step < counted && last.has_ended()) =>
            {
                *self = Self::past(Some(ledger), None)
            }
            Some(last)
                if last.opener.step > counted
                    || (last.opener.step == counted && last.has_ended()) =>
            {
                self.floor = Some(counted)
            }
            Some(last) => (self.floor, self.after_run) = (Some(last.opener.step), ledger.last_run),
        }
    }

    /// The oldest turn in the store that is not history.
    pub fn account<'a>(&self, ledger: &'a Ledger, cut: Cut) -> Account<'a> {
        let all = &ledger.stretches[..];
        let is_history = |(at, stretch): &(usize, &Stretch)| {
            let is_over = stretch.has_ended() || at + 1 < all.len();
            Some(stretch.opener.step) < self.floor || (is_over && Some(stretch.last) < self.counted)
        };
        let own = &all[all.iter().enumerate().take_while(is_history).count()..];
        let opens_next = |(at, stretch): (usize, &Stretch)| {
            let before = at.checked_sub(1).map(|before| &own[before]);
            cut.at_step.is_some_and(|step| stretch.opener.step >= step)
                || before.is_some_and(|before| match before.has_ended() {
                    true => {
                        stretch.is_prompt
                            || self
                                .idle_counts
                                .iter()
                                .any(|&steps| before.last < steps && steps <= before.end)
                    }
                    false => {
                        stretch.is_prompt
                            && cut
                                .at_prompt_after
                                .is_some_and(|step| stretch.opener.step > step)
                    }
                })
        };
        let next = own.iter().enumerate().position(opens_next);
        Account {
            stretches: &own[..next.unwrap_or(own.len())],
            next: next.map(|next| &own[next]),
        }
    }

    /// A new run over steps that no prompt or system message of this turn opened, as after `/compact`.
    pub fn run_without_opener<'a>(&self, ledger: &'a Ledger) -> Option<&'a Run> {
        let last = ledger.stretches.last();
        let is_new = |run: &&Run| {
            Some(run.id.number) > self.after_run
                && run.last_step >= self.spent.max(self.counted.unwrap_or(0))
        };
        let reaches =
            |run: &&Run| last.is_none_or(|last| run.last_step >= last.last && !last.waits);
        ledger.new_run.as_ref().filter(is_new).filter(reaches)
    }

    /// The first dialog that waits in this turn.
    pub fn dialog<'a>(&self, ledger: &'a Ledger, account: Account<'_>) -> Option<&'a Dialog> {
        let opener = account
            .stretches
            .iter()
            .rfind(|stretch| stretch.is_prompt)
            .or(account.stretches.first());
        let steps = opener?.opener.step.max(self.spent)..account.last()?.end;
        ledger
            .dialogs
            .iter()
            .find(|dialog| steps.contains(&dialog.step))
    }

    /// Moves past a turn whose end the store has shown.
    pub fn pass_end(&mut self, last: &Stretch) {
        self.use_up(last);
        self.after_run = self
            .after_run
            .max(last.run.as_ref().map(|run| run.id.number));
        (self.counted, self.spent) = (None, last.end);
    }

    /// Moves past a turn that ended while the store had not said so. Its steps may yet come.
    pub fn pass_silence(
        &mut self,
        ledger: Option<&Ledger>,
        account: Account<'_>,
        steps: Option<i64>,
    ) {
        account
            .last()
            .into_iter()
            .for_each(|last| self.use_up(last));
        (self.counted, self.unsure) = (steps.filter(|_| !account.is_followed()), false);
        self.spent = account
            .last()
            .map_or(self.counted.unwrap_or(self.spent), |last| last.end);
        match ledger {
            Some(ledger) if !account.is_followed() => self.after_run = ledger.last_run,
            Some(_) => {}
            None => self.floor = None,
        }
    }

    fn use_up(&mut self, stretch: &Stretch) {
        self.floor = Some(stretch.opener.step.saturating_add(1));
        self.anchor = Some((stretch.opener, stretch.last));
    }
}

/// Whether a stretch was written before the process that now holds the conversation began.
pub fn is_older(stretch: &Stretch, holder: Option<&Process>) -> bool {
    let times = stretch
        .opener
        .created
        .zip(holder.and_then(|holder| holder.started));
    times.is_some_and(|(created, started)| match created.subsec_nanosecond() {
        // A time in whole seconds may have been cut.
        0 => created.as_second() < started.as_second(),
        _ => created < started,
    })
}

impl<'a> Account<'a> {
    pub fn last(self) -> Option<&'a Stretch> {
        self.stretches.last()
    }

    pub fn is_followed(self) -> bool {
        self.next.is_some()
    }

    pub fn opener(self) -> Option<Opener> {
        self.stretches.first().map(|first| first.opener)
    }

    /// The stretch that shows the turn's end, if one does.
    pub fn end(self) -> Option<&'a Stretch> {
        self.last().filter(|last| last.has_ended())
    }

    pub fn is_unfinished(self) -> bool {
        self.last().is_some_and(|last| !last.has_ended())
    }
}

//! Where history ends, in a store that we read for the first time or after a rewind.

use super::timer::{BEFORE_FORK, LAG, NEW_ROW};
use super::{Activity, Conversation, Cut, Look, Mode, TurnSteps};
use crate::model::End;
use crate::model::moment::between;
use crate::observation::{Lock, RowOrigin, Status, Step, StepKind};

/// Gives the cursor a place if it has none, and a row that we see for the first time its activity.
/// Returns how the last turn of the history ended.
pub fn pass(it: &mut Conversation, look: &mut Look) -> Option<End> {
    let (cursor, activity) = (&mut it.cursor, &mut it.activity);
    let (row, row_origin, mut last_end) = (look.row?, look.seen.row_origin, None);
    let (store, mut cut) = (&look.seen.store, Cut::default());
    let is_first = matches!(activity, Activity::Unseen);
    let (runs, count) = match activity {
        Activity::Busy(turn) => (true, turn.steps_at_start),
        _ => (row.status == Status::Running, row.progress.steps),
    };
    let was_running =
        runs && is_first && matches!(row_origin, RowOrigin::FirstLook | RowOrigin::Refill);
    let mut is_stale = was_running && look.seen.lock == Lock::Free;

    if let (None, Some(view)) = (cursor.next, store.view()) {
        let is_untouched = !runs && row.progress.modified.is_some_and(|it| it <= cursor.since);
        let has_news = !is_untouched && look.mode != Mode::FirstLook;
        let is_new_row = row_origin == RowOrigin::NewRow;
        let margin = if is_new_row { NEW_ROW } else { BEFORE_FORK };
        let born = view.born.and_then(|born| born.checked_add(margin).ok());
        let since = born.max(Some(cursor.since)).filter(|_| has_news);
        // A time in the future is from before our clock was set back.
        let is_past = |time| between(Some(look.now.wall), time) <= Some(LAG);
        let is_recent = |time| since.is_some() && time > since && is_past(time);
        // Had its row been running, we would have followed it. So what is not recent has been told.
        let was_at_rest = is_first && look.mode != Mode::FirstLook && !is_new_row;
        let was_away = look.mode != Mode::Live && look.holder.is_some();
        let is_news = |steps: &TurnSteps| match steps.last {
            None => runs && !is_first,
            Some(_) if is_recent(steps.time) => true,
            Some(last) if last.predates(look.holder) => false,
            Some(_) if steps.is_over() => runs && steps.is_ahead_of(count),
            Some(_) if runs && (!was_at_rest || steps.waits) => true,
            // Its prompt may have come before its row, or another agy may have written the row IDLE.
            Some(last) if was_away && last.created.is_some() => {
                steps.is_ahead_of(count) || steps.waits
            }
            Some(last) => steps.is_ahead_of(count) && last.opener().is_some(),
        };

        cursor.next = Some(view.steps.first().map_or(view.end, |first| first.at));
        // Whatever is unfinished before it, a turn begins with an opener that is the first recent
        // step, or with a prompt at a running row's count.
        let is_start = |it: &&Step| runs && Some(it.at) == count && it.kind == StepKind::Prompt;
        let first_new = view.steps.iter().find(|step| is_recent(step.created));
        let new_opener = first_new.filter(|step| step.opener().is_some());
        let start = new_opener.or(view.steps.iter().find(is_start));
        (cut.holder, cut.next_turn_at) = (look.holder, start.map(|step| step.at));
        let mut steps = cursor.turn(store, cut);
        while is_stale || !is_news(&steps) {
            last_end = last_end.filter(|_| steps.last.is_none());
            last_end = steps.shown_end(true).or(last_end);
            cursor.pass(&steps);
            if !steps.is_followed() {
                is_stale |= was_running && steps.predate(look.holder);
                break;
            }
            cut.next_turn_at.take_if(|at| *at <= steps.end);
            steps = cursor.turn(store, cut);
        }
    }
    if is_stale {
        look.why("the row says running, and its process is gone");
        *activity = Activity::Stale(row.progress);
    } else if is_first {
        *activity = Activity::Idle(row.progress);
        let has_turn = cursor.turn(store, cut).last.is_some();
        if let (Some(count), false) = (count, runs || has_turn) {
            cursor.pass_count(count);
        }
    }
    last_end
}

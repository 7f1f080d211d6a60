//! Reads a conversation's store into a [`Ledger`].
//!
//! Every query walks an index or a short tail, so the cost does not grow with the store.

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::codes::{self, RunData, step_status as status, step_type as kind};
use super::step::{self, Failure};
use crate::event::{Reason, RunId};
use crate::observation::{Answer, Dialog, Ledger, Opener, Run, Stretch, Wanted};
use crate::text::clean_some;

/// A larger blob is not loaded, and counts as unreadable.
const MAX_BLOB: i64 = 1 << 20;
/// The most stretches, runs, dialogs, and steps after a reply, that one read looks at.
const MAX_ROWS: usize = 256;

pub fn read(sql: &Connection, wanted: &Wanted, from_step: i64) -> Result<Ledger> {
    let end = highest(sql, "SELECT max(idx) FROM steps")?.map_or(0, |last| last.saturating_add(1));
    let mut stretches = Vec::new();
    let mut before = end;
    while let Some((at, is_prompt)) = opener_before(sql, before)? {
        if stretches.len() == MAX_ROWS || (at < from_step && !stretches.is_empty()) {
            break;
        }
        stretches.push(stretch(sql, at, is_prompt, before)?);
        before = at;
    }
    stretches.reverse();

    let new_run = attach_runs(sql, &mut stretches, wanted.after_run, end)?;
    let first = stretches.first().map_or(0, |stretch| stretch.opener.step);
    Ok(Ledger {
        end,
        last_run: highest(sql, "SELECT max(idx) FROM executor_metadata")?,
        new_run,
        anchor: wanted
            .anchor
            .map(|at| anchor(sql, at))
            .transpose()?
            .flatten(),
        dialogs: dialogs(sql, first)?,
        answer: wanted.dialog.map(|at| answer(sql, at)).transpose()?,
        stretches,
    })
}

fn highest(sql: &Connection, query: &str) -> Result<Option<i64>> {
    sql.prepare_cached(query)?.query_row([], |row| row.get(0))
}

/// The last prompt or system message before a step. A queued one has not opened anything yet.
fn opener_before(sql: &Connection, before: i64) -> Result<Option<(i64, bool)>> {
    let mut query = sql.prepare_cached("SELECT idx FROM steps WHERE step_type = ?1 AND idx < ?2 AND idx >= ?3 AND +status != ?4 ORDER BY idx DESC LIMIT 1")?;
    let mut last = |kind: i64, from: i64| {
        query
            .query_row([kind, before, from, status::QUEUED], |row| {
                row.get::<_, i64>(0)
            })
            .optional()
    };
    let prompt = last(kind::PROMPT, 0)?;
    let message = last(kind::SYSTEM_MESSAGE, prompt.unwrap_or(0))?;
    Ok(message
        .map(|at| (at, false))
        .or(prompt.map(|at| (at, true))))
}

fn opener(sql: &Connection, at: i64) -> Result<Opener> {
    Ok(Opener {
        step: at,
        created: step::created(metadata(sql, at)?.as_deref()),
    })
}

fn anchor(sql: &Connection, at: i64) -> Result<Option<Opener>> {
    let is_opener = matches!(
        kind_and_status(sql, at)?,
        Some((kind::PROMPT | kind::SYSTEM_MESSAGE, _))
    );
    is_opener.then(|| opener(sql, at)).transpose()
}

/// Walks back from a stretch's end to its last reply.
fn stretch(sql: &Connection, first: i64, is_prompt: bool, end: i64) -> Result<Stretch> {
    let mut stretch = Stretch {
        opener: opener(sql, first)?,
        is_prompt,
        last: first,
        end,
        deny: None,
        doubtful: false,
        waits: false,
        run: None,
    };
    let mut query = sql.prepare_cached(
        "SELECT idx, step_type, status FROM steps WHERE idx > ?1 AND idx < ?2 ORDER BY idx DESC",
    )?;
    let steps = query.query_map([first, end], |row| <(i64, i64, i64)>::try_from(row))?;
    for step in steps.take(MAX_ROWS) {
        let (at, kind, status) = step?;
        if kind::BOOKKEEPING.contains(&kind) || status == status::QUEUED {
            continue;
        }
        if kind != kind::ERROR_NOTE {
            stretch.last = stretch.last.max(at);
        }
        if kind == kind::REPLY {
            break;
        }
        stretch.waits |= status == status::WAITING;
        if status == status::ERROR {
            match failure(sql, at)? {
                Failure::Denied => stretch.deny = Some(step::call(metadata(sql, at)?.as_deref())),
                Failure::Unreadable => stretch.doubtful |= kind != kind::ERROR_NOTE,
                Failure::Canceled | Failure::Other => {}
            }
        }
    }
    Ok(stretch)
}

/// Gives each stretch the newest run that reaches its last step, and returns the newest of all.
fn attach_runs(
    sql: &Connection,
    stretches: &mut [Stretch],
    after: Option<i64>,
    end: i64,
) -> Result<Option<Run>> {
    let mut query = sql.prepare_cached("SELECT idx, iif(octet_length(data) <= ?2, data, NULL) FROM executor_metadata WHERE idx > ?1 ORDER BY idx DESC")?;
    let runs = query.query_map([after.unwrap_or(-1), MAX_BLOB], |row| {
        let data = row
            .get_ref(1)?
            .as_bytes()
            .ok()
            .and_then(|blob| RunData::decode(blob).ok());
        Ok((row.get::<_, i64>(0)?, data.filter(|data| data.code != 0)))
    })?;
    let (mut newest, mut bound) = (None, end);
    for run in runs.take(MAX_ROWS) {
        let (number, data) = run?;
        // A run that we cannot read has ended all the same. The newest is taken to reach the last step.
        let unreadable = || RunData {
            code: 0,
            last_step: end.saturating_sub(1),
            error: Vec::new(),
        };
        let Some(data) = data.or_else(|| newest.is_none().then(unreadable)) else {
            continue;
        };
        let run = Run {
            id: RunId {
                number,
                code: data.code,
            },
            reason: codes::reason_of_run(data.code),
            last_step: data.last_step,
            error: clean_some(&String::from_utf8_lossy(&data.error)),
        };
        newest.get_or_insert_with(|| run.clone());
        // Runs end at rising steps. One that does not is ahead of its steps, or from before a rewind.
        if run.last_step >= std::mem::replace(&mut bound, run.last_step) {
            break;
        }
        let is_last_needed = stretches
            .first()
            .is_none_or(|first| run.last_step < first.end);
        if let Some(stretch) = stretches
            .iter_mut()
            .find(|stretch| (stretch.last..stretch.end).contains(&run.last_step))
        {
            stretch.run.get_or_insert(run);
        }
        if is_last_needed {
            break;
        }
    }
    Ok(newest)
}

fn dialogs(sql: &Connection, from: i64) -> Result<Vec<Dialog>> {
    let mut query = sql.prepare_cached(
        "SELECT idx, step_type FROM steps WHERE status = ?1 AND idx >= ?2 ORDER BY idx",
    )?;
    let steps = query.query_map([status::WAITING, from], |row| <(i64, i64)>::try_from(row))?;
    let dialog = |step: Result<(i64, i64)>| {
        let (at, kind) = step?;
        let call = step::call(metadata(sql, at)?.as_deref());
        let asks = kind == kind::QUESTION || call.tool.as_deref() == Some(codes::QUESTION_TOOL);
        Ok(Dialog {
            step: at,
            reason: if asks {
                Reason::Question
            } else {
                Reason::Permission
            },
            call,
        })
    };
    steps.take(MAX_ROWS).map(dialog).collect()
}

fn answer(sql: &Connection, at: i64) -> Result<Answer> {
    let reason = match kind_and_status(sql, at)?.map(|(_, status)| status) {
        Some(status::WAITING) => return Ok(Answer::Awaited),
        Some(status::PENDING | status::QUEUED | status::RUNNING | status::GENERATING) => {
            return Ok(Answer::Resumed);
        }
        Some(status::DONE) => Reason::Approved,
        None | Some(status::CLEARED | status::CANCELED | status::INTERRUPTED) => Reason::Dismissed,
        Some(status::ERROR) => match failure(sql, at)? {
            Failure::Denied => Reason::Denied,
            Failure::Canceled => Reason::Dismissed,
            Failure::Other => Reason::Approved,
            Failure::Unreadable => Reason::Unknown,
        },
        Some(_) => Reason::Unknown,
    };
    Ok(Answer::Given(reason))
}

fn kind_and_status(sql: &Connection, at: i64) -> Result<Option<(i64, i64)>> {
    sql.prepare_cached("SELECT step_type, status FROM steps WHERE idx = ?1")?
        .query_row([at], |row| row.try_into())
        .optional()
}

fn metadata(sql: &Connection, at: i64) -> Result<Option<Vec<u8>>> {
    blob(
        sql,
        "SELECT metadata FROM steps WHERE idx = ?1 AND octet_length(metadata) <= ?2",
        at,
    )
}

fn failure(sql: &Connection, at: i64) -> Result<Failure> {
    let details = blob(
        sql,
        "SELECT error_details FROM steps WHERE idx = ?1 AND octet_length(error_details) <= ?2",
        at,
    )?;
    Ok(step::failure(details.as_deref()))
}

fn blob(sql: &Connection, query: &str, at: i64) -> Result<Option<Vec<u8>>> {
    let bytes = |row: &rusqlite::Row<'_>| Ok(row.get_ref(0)?.as_bytes().ok().map(<[u8]>::to_vec));
    Ok(sql
        .prepare_cached(query)?
        .query_row(params![at, MAX_BLOB], bytes)
        .optional()?
        .flatten())
}

//! What one step's row says: its kind, its state, its dialogs, and the tool that was called.

use std::ops::Range;

use jiff::Timestamp;
use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::answers::{self, Response};
use super::blob::{METADATA, Time};
use super::call::Arguments;
use super::codes::{QUESTION_TOOL, ToolCall, step_status as status, step_type as kind};
use super::failure;
use crate::model::Reason;
use crate::tracker::observation::{Ask, Step, StepKind, StepState};

/// A step's plain columns, with agy's numbers.
#[derive(Clone, Copy)]
pub struct Head {
    pub at: i64,
    pub kind: i64,
    pub status: i64,
}

impl Head {
    /// The first `most` among these steps, oldest first.
    pub fn oldest(sql: &Connection, steps: Range<i64>, most: usize) -> Result<Vec<Self>> {
        let query =
            "SELECT idx, step_type, status FROM steps WHERE idx >= ?1 AND idx < ?2 ORDER BY idx";
        Self::select(sql, query, steps, most)
    }

    /// The last `most` among these steps, oldest first.
    pub fn newest(sql: &Connection, steps: Range<i64>, most: usize) -> Result<Vec<Self>> {
        let query = "SELECT idx, step_type, status FROM steps WHERE idx >= ?1 AND idx < ?2 ORDER BY idx DESC";
        let mut heads = Self::select(sql, query, steps, most)?;
        heads.reverse();
        Ok(heads)
    }

    fn select(sql: &Connection, query: &str, steps: Range<i64>, most: usize) -> Result<Vec<Self>> {
        let head = |row: &Row<'_>| {
            Ok(Self {
                at: row.get(0)?,
                kind: row.get(1)?,
                status: row.get(2)?,
            })
        };
        let mut query = sql.prepare_cached(query)?;
        query
            .query_map([steps.start, steps.end], head)?
            .take(most)
            .collect()
    }

    pub fn step_kind(self) -> StepKind {
        if self.status == status::QUEUED || kind::BOOKKEEPING.contains(&self.kind) {
            return StepKind::Aside;
        }
        match self.kind {
            kind::ERROR_NOTE => StepKind::Aside,
            kind::PROMPT => StepKind::Prompt,
            kind::SYSTEM_MESSAGE => StepKind::Message,
            kind::REPLY => StepKind::Reply,
            _ => StepKind::Tool,
        }
    }

    /// The state by the status alone, which does not tell a deny from another failure.
    fn plain_state(self) -> StepState {
        match self.status {
            status::PENDING | status::QUEUED | status::RUNNING | status::GENERATING => {
                StepState::Active
            }
            status::WAITING => StepState::Waiting,
            status::DONE => StepState::Done,
            status::CLEARED | status::CANCELED | status::INTERRUPTED => StepState::Canceled,
            status::ERROR => StepState::Failed,
            _ => StepState::Other,
        }
    }
}

pub fn read(sql: &Connection, head: Head) -> Result<Step> {
    let metadata: Metadata = METADATA.decode(sql, head.at)?.unwrap_or_default();
    let statuses = metadata.statuses(head.status);
    let mut asks = asks(&statuses);

    let mut responses = Vec::new();
    if head.status == status::ERROR || closed_dialogs(&asks, head) > 0 {
        responses = answers::responses(sql, head.at)?;
    }
    let own_responses = answers::of_dialogs(&responses, closed_dialogs(&asks, head));
    for (ask, response) in asks.iter_mut().zip(own_responses) {
        ask.answer = response.answer();
    }
    // A response says nothing of how the step ended if a later dialog has none.
    let last_response = responses.last().filter(|_| responses.len() >= asks.len());

    let tool_call = metadata.call.unwrap_or_default();
    let arguments: Arguments = tool_call.parse().unwrap_or_default();
    Ok(Step {
        at: head.at,
        kind: head.step_kind(),
        state: state(sql, head, last_response)?,
        created: metadata.created.and_then(Time::timestamp),
        changed: statuses.last().and_then(|status| status.since),
        asks,
        is_question: head.kind == kind::QUESTION || tool_call.tool() == QUESTION_TOOL,
        needs_review: arguments.asks_for_review(),
        call: arguments.call(&tool_call.tool()),
        ..Step::default()
    })
}

/// The last step of a kind among these. A queued step has not happened yet.
pub fn last_of(sql: &Connection, kind: i64, steps: Range<i64>) -> Result<Option<i64>> {
    let mut query = sql.prepare_cached(
        "SELECT idx FROM steps WHERE step_type = ?1 AND idx >= ?2 AND idx < ?3 AND +status != ?4
         ORDER BY idx DESC LIMIT 1",
    )?;
    let bounds = [kind, steps.start, steps.end, status::QUEUED];
    let found = query.query_row(bounds, |row| row.get(0)).optional()?;
    // A damaged index can name any step, and a walk by such steps might never end.
    Ok(found.filter(|at| steps.contains(at)))
}

/// When a step was made. `None` too if there is no such step.
pub fn created(sql: &Connection, at: i64) -> Result<Option<Timestamp>> {
    let metadata: Option<Creation> = METADATA.decode_start(sql, at)?;
    Ok(metadata.and_then(|metadata| metadata.created?.timestamp()))
}

/// How many of a step's dialogs no longer wait.
pub fn closed_dialogs(asks: &[Ask], head: Head) -> usize {
    asks.len()
        .saturating_sub(usize::from(head.status == status::WAITING))
}

fn asks(statuses: &[Status]) -> Vec<Ask> {
    let mut asks = Vec::new();
    for (nth, entry) in statuses.iter().enumerate() {
        if entry.code == status::WAITING {
            asks.push(Ask {
                opened: entry.since,
                closed: statuses.get(nth + 1).and_then(|next| next.since),
                answer: None,
            });
        }
    }
    asks
}

/// A recorded response tells why a step came to nothing. Without one, the words of its error must.
fn state(sql: &Connection, head: Head, last_response: Option<&Response>) -> Result<StepState> {
    let answer = last_response.and_then(Response::answer);
    let has_timed_out = last_response.is_some_and(Response::has_timed_out);
    Ok(match (head.plain_state(), answer) {
        (StepState::Failed | StepState::Canceled, Some(Reason::Denied)) => StepState::Denied,
        (StepState::Failed, _) if has_timed_out => StepState::GivenUp,
        (StepState::Failed, Some(Reason::Dismissed)) => StepState::Canceled,
        (StepState::Failed, Some(_)) => match failure::state(sql, head.at)? {
            StepState::Canceled => StepState::Canceled,
            _ => StepState::Failed,
        },
        (StepState::Failed, None) => failure::state(sql, head.at)?,
        (state, _) => state,
    })
}

struct Status {
    code: i64,
    since: Option<Timestamp>,
}

impl Metadata {
    /// Each status that the step has had. The column has the last word, and is all that there is
    /// where agy lists nothing.
    fn statuses(&self, column: i64) -> Vec<Status> {
        let mut statuses = Vec::new();
        for entry in self.status_list.iter().flat_map(|list| &list.entries) {
            statuses.push(Status {
                code: entry.status,
                since: entry.time.and_then(Time::timestamp),
            });
        }
        statuses.push(Status {
            code: column,
            since: None,
        });
        statuses.dedup_by_key(|status| status.code);
        statuses
    }
}

#[derive(Message)]
struct Metadata {
    #[prost(message, optional, tag = "1")]
    created: Option<Time>,
    #[prost(message, optional, tag = "4")]
    call: Option<ToolCall>,
    #[prost(message, optional, tag = "26")]
    status_list: Option<StatusList>,
}

#[derive(Message)]
struct Creation {
    #[prost(message, optional, tag = "1")]
    created: Option<Time>,
}

/// Oldest first.
#[derive(Message)]
struct StatusList {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<StatusEntry>,
}

#[derive(Message)]
struct StatusEntry {
    #[prost(int64, tag = "1")]
    status: i64,
    #[prost(message, optional, tag = "2")]
    time: Option<Time>,
}

//! What became of a step's dialogs, from agy's own record of each request and its response.

use prost::Message;
use rusqlite::{Connection, Result};

use super::blob::PAYLOAD;
use crate::model::Reason;

/// The responses that a step has recorded, oldest first. A cancelled dialog has none.
pub fn responses(sql: &Connection, at: i64) -> Result<Vec<Response>> {
    let payload: Payload = PAYLOAD.decode(sql, at)?.unwrap_or_default();
    let exchanges = payload.exchanges.into_iter();
    Ok(exchanges
        .map(|it| it.response.unwrap_or_default())
        .collect())
}

/// Of a step's records, those that belong to its closed dialogs, in their order. If there are more
/// records than dialogs, agy has settled the first ones without asking.
pub fn of_dialogs<T>(records: &[T], closed_dialogs: usize) -> &[T] {
    &records[records.len().saturating_sub(closed_dialogs)..]
}

impl Response {
    /// Approved, denied or dismissed. `None` for a kind of dialog that we do not know.
    pub fn answer(&self) -> Option<Reason> {
        if self.timed_out {
            return Some(Reason::Dismissed);
        }
        if let Some(question) = &self.question {
            return Some(match question.is_unanswered() {
                true => Reason::Dismissed,
                false => Reason::Approved,
            });
        }
        if let Some(form) = &self.form {
            return match form.action.as_slice() {
                b"accept" => Some(Reason::Approved),
                b"decline" => Some(Reason::Denied),
                b"cancel" => Some(Reason::Dismissed),
                _ => None,
            };
        }
        let verdicts = [&self.permission, &self.file_permission, &self.approval];
        let verdict = verdicts.into_iter().flatten().next()?;
        Some(match verdict.allows {
            true => Reason::Approved,
            false => Reason::Denied,
        })
    }

    pub fn has_timed_out(&self) -> bool {
        self.timed_out
    }
}

impl QuestionResponse {
    /// Whether the user closed the dialog, or skipped each of its questions.
    fn is_unanswered(&self) -> bool {
        let skips_all = !self.answers.is_empty() && self.answers.iter().all(|it| it.is_skipped);
        self.is_cancelled || skips_all
    }
}

#[derive(Message)]
struct Payload {
    #[prost(message, repeated, tag = "147")]
    exchanges: Vec<Exchange>,
}

#[derive(Message)]
struct Exchange {
    #[prost(message, optional, tag = "2")]
    response: Option<Response>,
}

#[derive(Message)]
pub struct Response {
    #[prost(message, optional, tag = "19")]
    file_permission: Option<Verdict>,
    #[prost(message, optional, tag = "20")]
    form: Option<FormResponse>,
    #[prost(message, optional, tag = "21")]
    permission: Option<Verdict>,
    #[prost(message, optional, tag = "22")]
    question: Option<QuestionResponse>,
    #[prost(message, optional, tag = "23")]
    approval: Option<Verdict>,
    #[prost(bool, tag = "24")]
    timed_out: bool,
}

#[derive(Message)]
struct Verdict {
    #[prost(bool, tag = "1")]
    allows: bool,
}

/// The response to an MCP server's form. Its words are those of the MCP protocol.
#[derive(Message)]
struct FormResponse {
    #[prost(bytes = "vec", tag = "1")]
    action: Vec<u8>,
}

#[derive(Message)]
struct QuestionResponse {
    #[prost(message, repeated, tag = "1")]
    answers: Vec<QuestionAnswer>,
    #[prost(bool, tag = "2")]
    is_cancelled: bool,
}

#[derive(Message)]
struct QuestionAnswer {
    #[prost(bool, tag = "6")]
    is_skipped: bool,
}

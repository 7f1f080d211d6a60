//! The private fields of a dialog, and of a turn that stopped at one: the exact call, why agy
//! asks, and what the user typed with a deny.

use prost::Message;
use rusqlite::{Connection, Result};
use serde_json::Value;

use super::reply::as_message;
use crate::agy::answers;
use crate::agy::blob::{METADATA, PAYLOAD};
use crate::agy::codes::{CallMetadata, step_type};
use crate::agy::step::{self, Head, last_of};
use crate::model::{Event, Kind, PrivateFields, Reason};
use crate::tracker::observation::{PAGE, Step, StepState};

pub fn fill_in(sql: &Connection, event: &mut Event, private: PrivateFields) -> Result<()> {
    let Some((head, step)) = step_of(sql, event)? else {
        return Ok(());
    };
    if private.tool_input {
        let metadata: CallMetadata = METADATA.decode(sql, step.at)?.unwrap_or_default();
        let arguments = metadata.call.and_then(|call| call.parse());
        event.tool_input = arguments.filter(Value::is_object);
    }
    if private.message {
        let payload: Payload = PAYLOAD.decode(sql, step.at)?.unwrap_or_default();
        let closed = step::closed_dialogs(&step.asks, head);
        let nth = event.record.nth_dialog;
        let exchange = match event.kind {
            Kind::TurnEnd => payload.exchanges.last(),
            _ => answers::of_dialogs(&payload.exchanges, closed).get(nth),
        };
        if event.kind == Kind::Waiting {
            let request = match exchange {
                Some(exchange) => exchange.request.as_ref(),
                None if nth >= closed => payload.open_request.as_ref(),
                None => None,
            };
            event.message = request.and_then(Request::why);
        } else if let (Some(Reason::Denied), Some(exchange)) = (event.reason, exchange) {
            event.message = exchange.typed_with_deny();
        }
    }
    Ok(())
}

/// The step of an event's dialog, or the one at which its turn stopped.
fn step_of(sql: &Connection, event: &Event) -> Result<Option<(Head, Step)>> {
    let steps = event.record.steps.clone();
    if event.kind != Kind::TurnEnd {
        return match Head::oldest(sql, steps, 1)?.pop() {
            Some(head) => Ok(Some((head, step::read(sql, head)?))),
            None => Ok(None),
        };
    }
    if event.tool.is_none() {
        return Ok(None);
    }
    // The calls that the model has not replied to. Of several made at once, the first deny counts.
    let last_reply = last_of(sql, step_type::REPLY, steps.clone())?;
    let unanswered = last_reply.unwrap_or(steps.start)..steps.end;
    let mut cancelled = None;
    for head in Head::oldest(sql, unanswered, PAGE)? {
        let step = step::read(sql, head)?;
        if step.call.tool != event.tool {
            continue;
        }
        if step.state == StepState::Denied {
            return Ok(Some((head, step)));
        }
        if cancelled.is_none() && step.state != StepState::Done && !step.asks.is_empty() {
            cancelled = Some((head, step));
        }
    }
    Ok(cancelled)
}

impl Request {
    fn why(&self) -> Option<String> {
        match (&self.permission, &self.form) {
            (Some(permission), _) => as_message(&permission.why),
            (None, Some(form)) => as_message(&form.message),
            (None, None) => None,
        }
    }
}

impl Exchange {
    fn typed_with_deny(&self) -> Option<String> {
        as_message(&self.response.as_ref()?.permission.as_ref()?.typed)
    }
}

#[derive(Message)]
struct Payload {
    #[prost(message, optional, tag = "56")]
    open_request: Option<Request>,
    #[prost(message, repeated, tag = "147")]
    exchanges: Vec<Exchange>,
}

#[derive(Message)]
struct Exchange {
    #[prost(message, optional, tag = "1")]
    request: Option<Request>,
    #[prost(message, optional, tag = "2")]
    response: Option<Response>,
}

#[derive(Message)]
struct Request {
    #[prost(message, optional, tag = "20")]
    form: Option<FormRequest>,
    #[prost(message, optional, tag = "21")]
    permission: Option<PermissionRequest>,
}

/// An MCP server asks the user to fill in a form.
#[derive(Message)]
struct FormRequest {
    #[prost(bytes = "vec", tag = "3")]
    message: Vec<u8>,
}

#[derive(Message)]
struct PermissionRequest {
    #[prost(bytes = "vec", tag = "4")]
    why: Vec<u8>,
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "21")]
    permission: Option<PermissionResponse>,
}

#[derive(Message)]
struct PermissionResponse {
    #[prost(bytes = "vec", tag = "5")]
    typed: Vec<u8>,
}

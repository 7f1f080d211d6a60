//! One step as agy stores it: its row in the table `steps`, and the messages in that row.

use jiff::Timestamp;

use super::proto::Proto;
use crate::agy::codes::{ToolCall, step_status};

/// agy repeats the step's metadata in its payload. This many bytes stand for that copy.
const METADATA_COPY: usize = 2048;
/// What a reply says about its model besides the name, in bytes.
const MODEL_FEATURES: usize = 3840;

/// What one call of the model cost.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub model: String,
    /// Without the cached tokens.
    pub input: i64,
    pub cached: i64,
    pub output: i64,
}

/// What became of a dialog, as agy records it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response<'a> {
    /// The permission is given, or the question is answered.
    Allow,
    /// With what the user typed, which may be nothing. At a question, this cancels it.
    Deny(&'a str),
    TimeOut,
}

/// What a dialog asks.
#[derive(Clone, Debug)]
pub enum Request {
    Permission { target: String, why: String },
    Question(String),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub at: i64,
    pub kind: i64,
    pub status: i64,
    pub created: Timestamp,
    pub call: Option<ToolCall>,
    pub usage: Option<Usage>,
    /// Each status that it has had, if agy lists them.
    pub listed: Vec<(i64, Timestamp)>,
    pub error: String,
    /// The payload's fields for this kind of step, such as a reply's text.
    pub content: Proto,
    /// The dialog that has no recorded response yet.
    pub request: Option<Request>,
    /// The payload's fields for the dialogs that have one.
    pub responses: Proto,
}

impl Step {
    pub fn new(at: i64, kind: i64, status: i64, created: Timestamp) -> Self {
        Self {
            at,
            kind,
            status,
            created,
            call: None,
            usage: None,
            listed: Vec::new(),
            error: String::new(),
            content: Proto::new(),
            request: None,
            responses: Proto::new(),
        }
    }

    /// Records the response to its open request, if it has one.
    pub fn record(&mut self, response: Response<'_>) {
        let Some(request) = self.request.take() else {
            return;
        };
        let exchange = Proto::new()
            .message(1, &request.encode())
            .message(2, &request.encode_response(response));
        self.responses = self.responses.clone().message(147, &exchange);
    }

    pub fn insert(&self) -> String {
        format!(
            "INSERT OR REPLACE INTO steps VALUES ({}, {}, {}, {})",
            self.at,
            self.kind,
            self.status,
            self.blobs()
        )
    }

    pub fn update(&self) -> String {
        format!(
            "UPDATE steps SET (status, metadata, error_details, step_payload) = ({}, {}) WHERE idx = {}",
            self.status,
            self.blobs(),
            self.at
        )
    }

    fn blobs(&self) -> String {
        let error = match self.error.as_str() {
            "" => "NULL".to_owned(),
            text => Proto::new().text(2, text).sql(),
        };
        format!(
            "{}, {error}, {}",
            self.metadata().sql(),
            self.payload().sql()
        )
    }

    fn metadata(&self) -> Proto {
        let mut metadata = Proto::new().message(1, &Proto::time(self.created));
        if let Some(call) = &self.call {
            let call = Proto::new().text(2, &call.name).text(3, &call.arguments);
            metadata = metadata.message(4, &call);
        }
        if let Some(usage) = &self.usage {
            let tokens = Proto::new()
                .number(2, usage.input)
                .number(3, usage.output)
                .number(5, usage.cached);
            let model = Proto::new().filler(6, MODEL_FEATURES).text(8, &usage.model);
            metadata = metadata.message(9, &tokens).message(24, &model);
        }
        if !self.listed.is_empty() {
            let mut list = Proto::new();
            for &(status, time) in &self.listed {
                let entry = Proto::new()
                    .number(1, status)
                    .message(2, &Proto::time(time));
                list = list.message(1, &entry);
            }
            metadata = metadata.message(26, &list);
        }
        metadata
    }

    fn payload(&self) -> Proto {
        let mut payload = Proto::new()
            .number(1, self.kind)
            .number(4, self.status)
            .filler(5, METADATA_COPY);
        if let (Some(request), step_status::WAITING) = (&self.request, self.status) {
            payload = payload.message(56, &request.encode());
        }
        payload.and(&self.responses).and(&self.content)
    }
}

impl Request {
    fn encode(&self) -> Proto {
        match self {
            Self::Permission { target, why } => {
                let resource = Proto::new().text(1, "command").text(2, target);
                Proto::new().message(21, &Proto::new().message(1, &resource).text(4, why))
            }
            Self::Question(text) => {
                let question = Proto::new().text(1, text);
                Proto::new().message(22, &Proto::new().message(1, &question))
            }
        }
    }

    fn encode_response(&self, response: Response<'_>) -> Proto {
        let (field, answer) = match (self, response) {
            (_, Response::TimeOut) => return Proto::new().flag(24, true),
            (Self::Permission { .. }, Response::Allow) => (21, Proto::new().flag(1, true)),
            (Self::Permission { .. }, Response::Deny(typed)) => (21, Proto::new().text(5, typed)),
            (Self::Question(text), Response::Allow) => {
                let choice = Proto::new().text(1, text).text(4, "1");
                (22, Proto::new().message(1, &choice))
            }
            (Self::Question(_), Response::Deny(_)) => (22, Proto::new().flag(2, true)),
        };
        Proto::new().message(field, &answer)
    }
}

//! What agy writes for each thing that can happen in a conversation. `docs/agy.md` has the facts.

use jiff::{SignedDuration, Timestamp};
use prost::Message;

use crate::agy::codes::{
    ErrorDetails, QUESTION_TOOL, Reply, RunData, StatusEntry, StatusList, StepMetadata,
    StepPayload, Time, ToolCall,
};
use crate::agy::codes::{row_status, run_code, step_status as status, step_type as kind};

/// agy's tables, with the columns that we read and a few that we must not.
pub const SUMMARIES_SCHEMA: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS conversation_summaries (
        conversation_id text PRIMARY KEY, title text DEFAULT '', preview text DEFAULT '', step_count integer DEFAULT 0,
        last_modified_time datetime DEFAULT '0001-01-01 00:00:00+00:00', workspace_uris text DEFAULT '', status text DEFAULT '',
        parent_conversation_id text DEFAULT '', not_fully_idle numeric DEFAULT false, app_data_dir text DEFAULT 'antigravity-cli',
        raw_summary blob);
    CREATE INDEX IF NOT EXISTS by_time ON conversation_summaries (last_modified_time);";
pub const STORE_SCHEMA: &str = "PRAGMA page_size = 32768; PRAGMA journal_mode = WAL; BEGIN;
    CREATE TABLE IF NOT EXISTS steps (idx integer PRIMARY KEY, step_type integer, status integer, metadata blob,
        error_details blob, step_payload blob);
    CREATE INDEX IF NOT EXISTS by_status ON steps (status);
    CREATE INDEX IF NOT EXISTS by_type ON steps (step_type);
    CREATE TABLE IF NOT EXISTS executor_metadata (idx integer PRIMARY KEY, data blob); COMMIT;";

/// One thing that agy does to its files. SQL is one commit.
#[derive(Clone, Debug)]
pub enum Write {
    Lock(String),
    Unlock(String),
    Summaries(String),
    Store(String, String),
    CloseDatabases,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Reply,
    /// At the open dialog. Whether agy then writes a run, and with what code, is not known.
    Deny {
        run: Option<i32>,
    },
    Esc,
    Error,
    Limit,
}

/// One conversation. Each method returns its writes, for the caller to play now, late or never.
#[derive(Clone, Debug)]
pub struct Script {
    pub id: String,
    pub title: String,
    /// As it stands in the row: a JSON list of URIs.
    pub workspace_uris: String,
    pub parent: String,
    pub steps: i64,
    pub runs: i64,
    /// The time of the last step.
    pub time: Option<Timestamp>,
    /// The time of the next step, where that is not now.
    pub clock: Option<Timestamp>,
    pub background: bool,
    /// Whether steps list their statuses. That is not known of every version.
    pub lists_statuses: bool,
    /// The open dialog or the running command.
    tool: Option<OpenTool>,
}

#[derive(Clone, Debug)]
struct OpenTool {
    step: i64,
    target: String,
    metadata: StepMetadata,
}

/// An SQL literal.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn blob(message: &impl Message) -> String {
    format!(
        "x'{}'",
        message
            .encode_to_vec()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    )
}

fn time(time: Timestamp) -> Time {
    Time {
        seconds: time.as_second(),
        nanos: time.subsec_nanosecond(),
    }
}

impl Script {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            title: String::new(),
            workspace_uris: r#"["file:///w/app"]"#.to_owned(),
            parent: String::new(),
            steps: 0,
            runs: 0,
            time: None,
            clock: None,
            background: false,
            lists_statuses: true,
            tool: None,
        }
    }

    pub fn open(&self) -> [Write; 1] {
        [Write::Lock(self.id.clone())]
    }

    pub fn close(&self) -> [Write; 1] {
        [Write::Unlock(self.id.clone())]
    }

    /// The row, with the count and the time as they are now.
    pub fn row(&self, status: &str) -> Write {
        let time = self
            .time
            .map_or("0001-01-01 00:00:00+00:00".to_owned(), |time| {
                time.strftime("%F %T%.f+00:00").to_string()
            });
        let [id, title, time, uris, status_text, parent] = [
            &self.id,
            &self.title,
            &time,
            &self.workspace_uris,
            status,
            &self.parent,
        ]
        .map(quote);
        let (steps, busy) = (self.steps, status != row_status::IDLE || self.background);
        let columns = "title, step_count, last_modified_time, workspace_uris, status, parent_conversation_id, not_fully_idle";
        let values = format!("{title}, {steps}, {time}, {uris}, {status_text}, {parent}, {busy}");
        Write::Summaries(format!(
            "INSERT INTO conversation_summaries (conversation_id, preview, {columns}) VALUES ({id}, 'the secret prompt', {values})
             ON CONFLICT DO UPDATE SET ({columns}) = ({values})"
        ))
    }

    pub fn running(&self) -> Write {
        self.row(row_status::RUNNING)
    }

    pub fn idle(&self) -> Write {
        self.row(row_status::IDLE)
    }

    pub fn step(&mut self, kind: i64, status: i64, call: Option<ToolCall>) -> Write {
        self.add_step(kind, status, call, "zeroblob(2000)").0
    }

    fn add_step(
        &mut self,
        kind: i64,
        status: i64,
        call: Option<ToolCall>,
        payload: &str,
    ) -> (Write, StepMetadata) {
        self.time = Some(self.now());
        let mut metadata = StepMetadata {
            created: self.time.map(time),
            call,
            statuses: None,
        };
        self.list(&mut metadata, &[status]);
        self.steps += 1;
        let sql = format!(
            "INSERT OR REPLACE INTO steps VALUES ({}, {kind}, {status}, {}, NULL, {payload})",
            self.steps - 1,
            blob(&metadata)
        );
        (self.store(sql), metadata)
    }

    fn now(&self) -> Timestamp {
        let later = self
            .time
            .and_then(|time| time.checked_add(SignedDuration::from_micros(1)).ok());
        self.clock
            .unwrap_or_else(|| Timestamp::now().max(later.unwrap_or_default()))
    }

    fn list(&self, metadata: &mut StepMetadata, statuses: &[i64]) {
        if self.lists_statuses {
            let entry = |&status: &i64| StatusEntry {
                status,
                time: Some(time(self.now())),
            };
            metadata
                .statuses
                .get_or_insert(StatusList::default())
                .entries
                .extend(statuses.iter().map(entry));
        }
    }

    pub fn store(&self, sql: String) -> Write {
        Write::Store(self.id.clone(), sql)
    }

    pub fn run(&mut self, code: i32, last_step: i64, error: &str) -> Write {
        self.runs += 1;
        let data = RunData {
            code,
            last_step,
            error: error.into(),
        };
        self.store(format!(
            "INSERT OR REPLACE INTO executor_metadata VALUES ({}, {})",
            self.runs - 1,
            blob(&data)
        ))
    }

    pub fn prompt(&mut self) -> Vec<Write> {
        self.tool = None;
        vec![self.running(), self.step(kind::PROMPT, status::DONE, None)]
    }

    /// A turn that agy starts by itself, when background work ends.
    pub fn wake(&mut self) -> Vec<Write> {
        vec![
            self.running(),
            self.step(kind::SYSTEM_MESSAGE, status::DONE, None),
        ]
    }

    pub fn reply(&mut self) -> Write {
        self.step(kind::REPLY, status::DONE, None)
    }

    /// A reply with this text.
    pub fn say(&mut self, text: &str) -> Write {
        let payload = blob(&StepPayload {
            reply: Some(Reply { text: text.into() }),
        });
        self.add_step(kind::REPLY, status::DONE, None, &payload).0
    }

    /// A Stop hook that keeps the turn going.
    pub fn stop_hook_continues(&mut self) -> Vec<Write> {
        vec![
            self.reply(),
            self.run(run_code::NO_TOOL_CALL, self.steps - 1, ""),
            self.step(kind::SYSTEM_MESSAGE, status::DONE, None),
        ]
    }

    pub fn run_command(&mut self, line: &str) -> Vec<Write> {
        self.call(
            kind::TOOL,
            status::RUNNING,
            "run_command",
            &serde_json::json!({ "CommandLine": line }),
            line,
        )
    }

    pub fn ask_permission(&mut self, line: &str) -> Vec<Write> {
        self.call(
            kind::TOOL,
            status::WAITING,
            "run_command",
            &serde_json::json!({ "CommandLine": line }),
            line,
        )
    }

    pub fn ask_question(&mut self, question: &str) -> Vec<Write> {
        self.call(
            kind::QUESTION,
            status::WAITING,
            QUESTION_TOOL,
            &serde_json::json!({ "questions": [{ "question": question }] }),
            question,
        )
    }

    /// A reply, and the tool that it calls. `target` is what a deny would quote.
    pub fn call(
        &mut self,
        kind: i64,
        status: i64,
        name: &str,
        arguments: &serde_json::Value,
        target: &str,
    ) -> Vec<Write> {
        let call = ToolCall {
            name: name.into(),
            arguments: arguments.to_string().into(),
        };
        let reply = self.reply();
        let (step, metadata) = self.add_step(kind, status, Some(call), "zeroblob(2000)");
        self.tool = Some(OpenTool {
            step: self.steps - 1,
            target: target.to_owned(),
            metadata,
        });
        vec![reply, step, self.running()]
    }

    /// The open tool goes through these statuses in one commit.
    fn update_tool(&mut self, statuses: &[i64], details: &str) -> Vec<Write> {
        let (Some(mut tool), Some(status)) = (self.tool.take(), statuses.last()) else {
            return Vec::new();
        };
        self.list(&mut tool.metadata, statuses);
        let sql = format!(
            "UPDATE steps SET status = {status}, metadata = {}, error_details = {details} WHERE idx = {}",
            blob(&tool.metadata),
            tool.step
        );
        self.tool = Some(tool);
        vec![self.store(sql)]
    }

    /// The dialog closes. Whatever the answer, its step runs until agy has acted on it.
    pub fn resume(&mut self) -> Vec<Write> {
        self.update_tool(&[status::RUNNING], "NULL")
    }

    /// The dialog is approved, and its step at once asks for the next part of its command.
    pub fn ask_again(&mut self) -> Vec<Write> {
        [
            self.update_tool(&[status::RUNNING, status::WAITING], "NULL"),
            vec![self.running()],
        ]
        .concat()
    }

    /// The dialog is approved, or the command ends well.
    pub fn approve(&mut self) -> Vec<Write> {
        self.settle_tool(status::DONE, "")
    }

    pub fn fail_tool(&mut self, error: &str) -> Vec<Write> {
        self.settle_tool(status::ERROR, error)
    }

    fn settle_tool(&mut self, status: i64, error: &str) -> Vec<Write> {
        let details = if error.is_empty() {
            "NULL".to_owned()
        } else {
            blob(&ErrorDetails {
                short: error.into(),
                ..ErrorDetails::default()
            })
        };
        let writes = self.update_tool(&[status::RUNNING, status], &details);
        self.tool = None;
        writes
    }

    /// The store's writes, and last of all the row's.
    pub fn end(&mut self, ending: Ending) -> Vec<Write> {
        let target = self
            .tool
            .as_ref()
            .map(|tool| tool.target.clone())
            .unwrap_or_default();
        let (mut writes, code) = match ending {
            Ending::Reply => ([self.approve(), vec![self.reply()]].concat(), Some(run_code::NO_TOOL_CALL)),
            Ending::Deny { run } => (self.fail_tool(&format!("permission check failed for command {target:?}: user denied permission to run command")), run),
            Ending::Esc => (self.settle_tool(status::CANCELED, "context canceled"), Some(run_code::USER_CANCELED)),
            Ending::Error => (self.approve(), Some(run_code::ERROR)),
            Ending::Limit => (self.approve(), Some(run_code::MAX_INVOCATIONS)),
        };
        let (last_step, mut error) = (self.steps - 1, "");
        if ending == Ending::Error {
            writes.push(self.step(kind::ERROR_NOTE, status::DONE, None));
            error = "The model is overloaded";
        }
        writes.extend(code.map(|code| self.run(code, last_step, error)));
        writes.push(self.idle());
        writes
    }

    /// A whole turn. A deny gets its dialog.
    pub fn turn(&mut self, ending: Ending) -> Vec<Write> {
        let mut writes = self.prompt();
        if matches!(ending, Ending::Deny { .. }) {
            writes.extend(self.ask_permission("rm -rf build"));
        }
        writes.extend(self.end(ending));
        writes
    }

    /// `/rewind`. The runs stay, and point at steps whose indexes will be used again.
    pub fn rewind(&mut self, steps: i64) -> Vec<Write> {
        self.steps = steps;
        vec![
            self.store(format!("DELETE FROM steps WHERE idx >= {steps}")),
            self.idle(),
        ]
    }
}

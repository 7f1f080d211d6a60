//! What agy writes for each thing that can happen in a conversation. `docs/agy.md` has the facts.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::proto::Proto;
use super::step::{Request, Response, Step, Usage};
use crate::agy::codes::{MCP_TOOL, QUESTION_TOOL, ToolCall};
use crate::agy::codes::{execution_code, row_status, step_status as status, step_type as kind};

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
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Write {
    Lock(String),
    Unlock(String),
    Summaries(String),
    /// Without agy's schema, unless this process has opened the summaries already.
    BareSummaries(String),
    Store(String, String),
    CloseDatabases,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Reply,
    /// At the open dialog. Whether agy then records an execution, and with what code, is not known.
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
    pub executions: i64,
    /// The time of the last step.
    pub time: Option<Timestamp>,
    /// The time of the next step, where that is not now.
    pub clock: Option<Timestamp>,
    pub background: bool,
    /// The name of the folder that the row says it belongs to.
    pub app_data_dir: String,
    /// Whether steps list their statuses. That is not known of every version.
    pub lists_statuses: bool,
    /// Whether an approval or a deny is recorded in its step, as [`Self::respond`] always does.
    pub records_responses: bool,
    /// What each reply says that it cost.
    pub usage: Option<Usage>,
    /// How many bytes of agy's settings each execution's row holds.
    pub execution_size: usize,
    /// The open dialog or the running command.
    tool: Option<OpenTool>,
}

#[derive(Clone, Debug)]
struct OpenTool {
    step: Step,
    /// What a deny would quote.
    target: String,
}

/// An SQL literal.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Script {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            title: String::new(),
            workspace_uris: r#"["file:///w/app"]"#.to_owned(),
            parent: String::new(),
            steps: 0,
            executions: 0,
            time: None,
            clock: None,
            background: false,
            app_data_dir: "antigravity-cli".to_owned(),
            lists_statuses: true,
            records_responses: false,
            usage: None,
            execution_size: 0,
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
        let folder = quote(&self.app_data_dir);
        let steps = self.steps;
        let busy = status != row_status::IDLE || self.background;
        let columns = "title, step_count, last_modified_time, workspace_uris, status, parent_conversation_id, not_fully_idle";
        let values = format!("{title}, {steps}, {time}, {uris}, {status_text}, {parent}, {busy}");
        Write::Summaries(format!(
            "INSERT INTO conversation_summaries (conversation_id, preview, app_data_dir, {columns}) VALUES ({id}, 'the secret prompt', {folder}, {values})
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
        let mut step = self.next_step(kind, &[status]);
        step.call = call;
        self.store(step.insert())
    }

    /// A new step that has gone through these statuses.
    fn next_step(&mut self, kind: i64, statuses: &[i64]) -> Step {
        let now = self.now();
        let mut step = Step::new(self.steps, kind, status::PENDING, now);
        self.time = Some(now);
        self.steps += 1;
        self.advance(&mut step, statuses);
        if kind == kind::REPLY {
            step.usage = self.usage.clone();
        }
        step
    }

    fn now(&self) -> Timestamp {
        let later = self
            .time
            .and_then(|time| time.checked_add(SignedDuration::from_micros(1)).ok());
        self.clock
            .unwrap_or_else(|| Timestamp::now().max(later.unwrap_or_default()))
    }

    fn advance(&self, step: &mut Step, statuses: &[i64]) {
        for &status in statuses {
            step.status = status;
            if self.lists_statuses {
                step.listed.push((status, self.now()));
            }
        }
    }

    pub fn store(&self, sql: String) -> Write {
        Write::Store(self.id.clone(), sql)
    }

    /// The store's writes among these, as one commit. The others are dropped.
    pub fn in_one_commit(&self, writes: Vec<Write>) -> Write {
        let mut sql = String::from("BEGIN;");
        for write in writes {
            if let Write::Store(_, statement) = write {
                sql += &format!("{statement};");
            }
        }
        self.store(sql + "COMMIT")
    }

    /// The record of a finished execution.
    pub fn execution(&mut self, code: i32, last_step: i64, error: &str) -> Write {
        let data = Proto::new()
            .number(1, code.into())
            .number(3, last_step)
            .filler(10, self.execution_size)
            .text(12, error);
        let number = self.executions;
        self.executions += 1;
        self.store(format!(
            "INSERT OR REPLACE INTO executor_metadata VALUES ({number}, {})",
            data.sql()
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
        let mut step = self.next_step(kind::REPLY, &[status::DONE]);
        step.content = Proto::new().message(20, &Proto::new().text(1, text));
        self.store(step.insert())
    }

    /// A Stop hook that keeps the turn going.
    pub fn stop_hook_continues(&mut self) -> Vec<Write> {
        vec![
            self.reply(),
            self.execution(execution_code::NO_TOOL_CALL, self.steps - 1, ""),
            self.step(kind::SYSTEM_MESSAGE, status::DONE, None),
        ]
    }

    pub fn run_command(&mut self, line: &str) -> Vec<Write> {
        let arguments = json!({ "CommandLine": line });
        self.call(kind::TOOL, status::RUNNING, "run_command", &arguments, line)
    }

    pub fn ask_permission(&mut self, line: &str) -> Vec<Write> {
        self.ask_permission_because(line, "")
    }

    /// A dialog that says why agy asks.
    pub fn ask_permission_because(&mut self, line: &str, why: &str) -> Vec<Write> {
        let reply = self.reply();
        let arguments = json!({ "CommandLine": line });
        let mut step = self.tool_step(kind::TOOL, &[status::WAITING], "run_command", &arguments);
        step.request = Some(Request::Permission {
            target: line.to_owned(),
            why: why.to_owned(),
        });
        self.open_tool(reply, step, line)
    }

    pub fn ask_question(&mut self, question: &str) -> Vec<Write> {
        let arguments = json!({ "questions": [{ "question": question }] });
        self.call(
            kind::QUESTION,
            status::WAITING,
            QUESTION_TOOL,
            &arguments,
            question,
        )
    }

    /// A dialog for a call of an MCP server's tool.
    pub fn ask_mcp(&mut self, server: &str, tool: &str, arguments: &Value) -> Vec<Write> {
        let arguments = json!({ "ServerName": server, "ToolName": tool, "Arguments": arguments });
        let target = format!("{server}/{tool}");
        self.call(kind::TOOL, status::WAITING, MCP_TOOL, &arguments, &target)
    }

    /// A dialog for a change to a file.
    pub fn ask_to_edit(&mut self, path: &str) -> Vec<Write> {
        let arguments = json!({ "TargetFile": path, "CodeContent": "new text" });
        self.call(
            kind::TOOL,
            status::WAITING,
            "write_to_file",
            &arguments,
            path,
        )
    }

    /// A reply, and a change to a file that has succeeded.
    pub fn edit(&mut self, path: &str) -> Vec<Write> {
        self.finished_edit(path, false)
    }

    /// The same for a file of agy's own, such as a plan.
    pub fn edit_artifact(&mut self, path: &str) -> Vec<Write> {
        self.finished_edit(path, true)
    }

    fn finished_edit(&mut self, path: &str, is_artifact: bool) -> Vec<Write> {
        let reply = self.reply();
        let arguments = json!({ "TargetFile": path, "CodeContent": "new text" });
        let statuses = [status::PENDING, status::RUNNING, status::DONE];
        let mut step = self.tool_step(kind::TOOL, &statuses, "write_to_file", &arguments);
        let edit = Proto::new().text(2, path).flag(6, is_artifact);
        let any = Proto::new()
            .text(1, "type.googleapis.com/exa.cortex.core.tools.FileEdit")
            .message(2, &edit);
        let result = Proto::new().message(6, &any);
        step.content = Proto::new().message(140, &Proto::new().message(2, &result));
        vec![reply, self.store(step.insert())]
    }

    /// A reply, and a command whose dialog agy cancels by itself at once, as `agy -p` does.
    /// [`Ending::Esc`] then ends the turn as agy would.
    pub fn cancel_own_dialog(&mut self, line: &str) -> Vec<Write> {
        use status::{CANCELED, PENDING, RUNNING, WAITING};
        let reply = self.reply();
        let arguments = json!({ "CommandLine": line });
        let statuses = [PENDING, RUNNING, WAITING, RUNNING, CANCELED];
        let mut step = self.tool_step(kind::TOOL, &statuses, "run_command", &arguments);
        // However slowly this program runs, agy's times are a millisecond apart.
        for (nth, (_, time)) in (0..).zip(&mut step.listed) {
            *time = step.created + SignedDuration::from_millis(nth);
        }
        step.error = "context canceled".to_owned();
        self.tool = None;
        vec![reply, self.store(step.insert())]
    }

    /// A reply, and the tool that it calls. `target` is what a deny would quote.
    pub fn call(
        &mut self,
        kind: i64,
        status: i64,
        name: &str,
        arguments: &Value,
        target: &str,
    ) -> Vec<Write> {
        let reply = self.reply();
        let mut step = self.tool_step(kind, &[status], name, arguments);
        if status == status::WAITING {
            step.request = Some(request(name, target));
        }
        self.open_tool(reply, step, target)
    }

    fn tool_step(&mut self, kind: i64, statuses: &[i64], name: &str, arguments: &Value) -> Step {
        let mut step = self.next_step(kind, statuses);
        step.call = Some(ToolCall {
            name: name.into(),
            arguments: arguments.to_string().into(),
        });
        step
    }

    fn open_tool(&mut self, reply: Write, step: Step, target: &str) -> Vec<Write> {
        let insert = self.store(step.insert());
        let target = target.to_owned();
        self.tool = Some(OpenTool { step, target });
        vec![reply, insert, self.running()]
    }

    /// The open tool goes through these statuses in one commit.
    fn update_tool(&mut self, statuses: &[i64]) -> Vec<Write> {
        let Some(mut tool) = self.tool.take() else {
            return Vec::new();
        };
        self.advance(&mut tool.step, statuses);
        let update = self.store(tool.step.update());
        self.tool = Some(tool);
        vec![update]
    }

    fn record(&mut self, response: Response<'_>) {
        if let (Some(tool), true) = (&mut self.tool, self.records_responses) {
            tool.step.record(response);
        }
    }

    /// The dialog closes. Whatever the answer, its step runs until agy has acted on it.
    pub fn resume(&mut self) -> Vec<Write> {
        self.update_tool(&[status::RUNNING])
    }

    /// Like [`Self::resume`], and the step records the response.
    pub fn respond(&mut self, response: Response<'_>) -> Vec<Write> {
        if let Some(tool) = &mut self.tool {
            tool.step.record(response);
        }
        self.resume()
    }

    /// The dialog is approved, and its step at once asks for the next part of its command.
    pub fn ask_again(&mut self) -> Vec<Write> {
        self.ask_again_because("")
    }

    pub fn ask_again_because(&mut self, why: &str) -> Vec<Write> {
        self.record(Response::Allow);
        if let Some(tool) = &mut self.tool {
            tool.step.request = Some(Request::Permission {
                target: tool.target.clone(),
                why: why.to_owned(),
            });
        }
        let mut writes = self.update_tool(&[status::RUNNING, status::WAITING]);
        writes.push(self.running());
        writes
    }

    /// The dialog is approved, or the command ends well.
    pub fn approve(&mut self) -> Vec<Write> {
        self.record(Response::Allow);
        self.settle_tool(status::DONE, "")
    }

    /// The dialog is denied, and the turn does not end yet.
    pub fn deny(&mut self) -> Vec<Write> {
        let Some(OpenTool { target, .. }) = &self.tool else {
            return Vec::new();
        };
        let error = format!(
            "permission check failed for command {target:?}: user denied permission to run command"
        );
        self.record(Response::Deny(""));
        self.fail_tool(&error)
    }

    pub fn fail_tool(&mut self, error: &str) -> Vec<Write> {
        self.settle_tool(status::ERROR, error)
    }

    fn settle_tool(&mut self, status: i64, error: &str) -> Vec<Write> {
        if let Some(tool) = &mut self.tool {
            tool.step.error = error.to_owned();
        }
        let writes = self.update_tool(&[status::RUNNING, status]);
        self.tool = None;
        writes
    }

    /// The store's writes, and last of all the row's.
    pub fn end(&mut self, ending: Ending) -> Vec<Write> {
        let (mut writes, code) = match ending {
            Ending::Reply => {
                let writes = [self.approve(), vec![self.reply()]].concat();
                (writes, Some(execution_code::NO_TOOL_CALL))
            }
            Ending::Deny { run } => (self.deny(), run),
            Ending::Esc => {
                let writes = self.settle_tool(status::CANCELED, "context canceled");
                (writes, Some(execution_code::USER_CANCELED))
            }
            Ending::Error => return self.end_with_error("The model is overloaded"),
            Ending::Limit => (self.approve(), Some(execution_code::MAX_INVOCATIONS)),
        };
        if let Some(code) = code {
            writes.push(self.execution(code, self.steps - 1, ""));
        }
        writes.push(self.idle());
        writes
    }

    /// Like [`Self::end`], for an error of the model with this text.
    pub fn end_with_error(&mut self, error: &str) -> Vec<Write> {
        let mut writes = self.approve();
        let last_step = self.steps - 1;
        let mut note = self.next_step(kind::ERROR_NOTE, &[status::DONE]);
        let details = Proto::new()
            .text(1, "Agent execution terminated due to error.")
            .text(2, format!("agent executor error: {error}"));
        note.content = Proto::new().message(24, &Proto::new().message(3, &details));
        writes.push(self.store(note.insert()));
        writes.push(self.execution(execution_code::ERROR, last_step, error));
        writes.push(self.idle());
        writes
    }

    /// Like [`Self::end`], for a used-up quota. `resets_in` is written as `47h5m13s`, and counts
    /// from the error's own time, which is [`Self::time`] afterwards.
    pub fn end_with_quota(&mut self, resets_in: Option<&str>) -> Vec<Write> {
        let reset = resets_in.map_or(String::new(), |wait| format!(" Resets in {wait}."));
        self.end_with_error(&format!(
            "Error 429, Message: Individual quota reached.{reset}, Status: RESOURCE_EXHAUSTED, Details: []"
        ))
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

    /// `/rewind`. The executions stay, and point at steps whose indexes will be used again.
    pub fn rewind(&mut self, steps: i64) -> Vec<Write> {
        self.steps = steps;
        vec![
            self.store(format!("DELETE FROM steps WHERE idx >= {steps}")),
            self.idle(),
        ]
    }
}

fn request(tool: &str, target: &str) -> Request {
    match tool {
        QUESTION_TOOL => Request::Question(target.to_owned()),
        _ => Request::Permission {
            target: target.to_owned(),
            why: String::new(),
        },
    }
}

//! Starts one run on threads of its own, and reports how it ended.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::folder::Folder;
use super::invocation::{Invocation, Launch};
use super::{complaint, program};
use crate::config::Hook;
use crate::model::outcome::{Outcome, Record};
use crate::platform::supervise::{Ending, Exit, Handle, Started, Supervisor};
use crate::platform::threads::Worker;
use crate::text;

/// Returns at once, and touches no path. Dropping the handle does not stop the run.
///
/// `before_spawn` is called on another thread, as the last thing before the command starts.
/// `on_end` is called exactly once, at most 8 s after the hook's timeout. That is on another thread,
/// unless the system has no thread or descriptor left: then it is called before this returns `None`.
pub fn start(
    launch: Launch,
    before_spawn: impl FnOnce() + Send + 'static,
    on_end: impl FnOnce(Record) + Send + 'static,
) -> Option<Handle> {
    let report = Report {
        hook: Arc::clone(&launch.hook),
        name: launch.name.clone(),
        is_test: launch.is_test,
        folder: Arc::default(),
    };
    let (timeout, folder) = (launch.hook.timeout, Arc::clone(&report.folder));
    let start = move |handle: &Handle| spawn(launch, &folder, handle, before_spawn);
    // A command must not start without a thread to follow it.
    match Worker::take().and_then(|worker| Ok((worker, Supervisor::start(timeout, start)?))) {
        Ok((worker, (supervisor, handle))) => {
            worker.run(move || on_end(report.record(supervisor.wait())));
            Some(handle)
        }
        Err(error) => {
            let why = program::explain("the hook", &error);
            on_end(Record::new(&report.name, Outcome::Failed, Some(&why)));
            None
        }
    }
}

/// Notes the folder in `used`, for the report.
fn spawn(
    launch: Launch,
    used: &OnceLock<Folder>,
    handle: &Handle,
    before_spawn: impl FnOnce(),
) -> Result<Started, Ending> {
    let name = program::name(&launch.hook).to_owned();
    let invocation = Invocation::of(launch);
    if invocation.lacks_files() {
        return Err(Ending::Needless);
    }
    let folder = invocation
        .folder()
        .and_then(Folder::or_spare)
        .map_err(Ending::NotStarted)?;
    let folder = used.get_or_init(|| folder);
    let mut command = invocation.command(folder).map_err(Ending::NotStarted)?;
    if !name.as_encoded_bytes().contains(&b'/') {
        command.arg0(name);
    }
    // A mount that comes back must not start a run that has been reported as failed.
    if !handle.is_awaited() {
        return Err(Ending::StartHung);
    }
    let input = invocation.input();
    let logging = invocation.logging();
    Started::spawn(&mut command, &input, Some(logging), before_spawn)
        .map(|started| started.rewriting(invocation.files()))
        .map_err(|error| program::explain(&folder.show(Path::new(command.get_program())), &error))
        .map_err(Ending::NotStarted)
}

/// What turns a process's exit into the record of its run.
struct Report {
    hook: Arc<Hook>,
    name: String,
    is_test: bool,
    folder: Arc<OnceLock<Folder>>,
}

impl Report {
    fn record(&self, exit: Exit) -> Record {
        let mut record = self.judge(&exit);
        if !matches!(exit.ending, Ending::NotStarted(_) | Ending::Needless) {
            record.duration_ms = exit.took.as_millis().try_into().ok();
        }
        if self.is_test {
            record.output = exit.printed.start;
        } else if record.outcome != Outcome::Ok {
            record.output =
                String::from_iter(exit.printed.last_lines.iter().flat_map(|line| [line, "\n"]));
        }
        if let Some(folder) = self.folder.get() {
            folder.leave();
        }
        record
    }

    fn judge(&self, exit: &Exit) -> Record {
        // A test shows the whole output instead.
        let last_words = match complaint::find(&exit.printed) {
            Some(complaint) if !self.is_test => format!(" ({complaint})"),
            _ => String::new(),
        };
        let limit = text::duration(self.hook.timeout);
        let (outcome, why) = match &exit.ending {
            Ending::Exited(status) if status.success() => {
                return Record::new(&self.name, Outcome::Ok, None);
            }
            Ending::Needless => return self.hook.filter.no_files().into_record(&self.name),
            Ending::Exited(status) => {
                let how = match status.code() {
                    Some(code) => format!("exit code {code}"),
                    None => format!("killed by signal {}", status.signal().unwrap_or(0)),
                };
                let hint = self.folder.get().and_then(|folder| folder.hint(&self.hook));
                let hint = hint.map(|hint| format!(". {hint}")).unwrap_or_default();
                (Outcome::Failed, format!("{how}{last_words}{hint}"))
            }
            Ending::NotStarted(why) => (Outcome::Failed, why.clone()),
            Ending::Stopped => (Outcome::TimedOut, "the daemon stopped".to_owned()),
            Ending::TimedOut => (
                Outcome::TimedOut,
                format!(
                    "stopped after {limit}{last_words}; raise its `timeout` if it needs longer"
                ),
            ),
            Ending::StartHung => (
                Outcome::TimedOut,
                format!(
                    "it could not be started within {limit}. Its folder or its program may be on a mount that does not answer"
                ),
            ),
        };
        Record::new(&self.name, outcome, Some(&why))
    }
}

//! One data directory: hints come in, and events go out.
//!
//! A *look* is one round of reading: the locks, then the rows (`rows.rs`), then the store of each
//! conversation that is due (`look.rs`). Each conversation has one `Record`. Every read of it does a
//! bounded amount of work, and what is left goes back on the `Agenda`.

mod agenda;
mod floor;
mod look;
mod record;
mod rows;
mod visits;
mod warnings;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;

use super::facts;
use super::layout::{self, Layout};
use super::machine::Machine;
use super::presence::Presence;
use crate::model::{Event, PrivateFields, Snapshot};
use crate::tracker::Conversation;
use crate::tracker::observation::{Mark, Mode};
use agenda::{Agenda, When};
use floor::Floor;
pub use look::{Look, Report};
pub(super) use record::{Record, Surroundings};
use rows::Rows;
use warnings::Warnings;

/// After this many reads in a row that change nothing for us, a reply is streaming.
const STREAMING: u32 = 3;

pub struct Reader {
    layout: Layout,
    machine: Arc<dyn Machine>,
    presence: Presence,
    rows: Rows,
    agenda: Agenda,
    records: BTreeMap<String, Record>,
    floor: Floor,
    /// How we take what the first look finds, and the conversations that are still read so.
    start_mode: Mode,
    starting: BTreeSet<String>,
    /// The stores that were read last, oldest first. Only they keep their connections.
    connected: VecDeque<String>,
    dull_reads: u32,
    warnings: Warnings,
}

impl Reader {
    /// `saved` is from an earlier [`Self::saved`]. With none, this is the first start ever.
    pub fn new(layout: Layout, machine: Arc<dyn Machine>, saved: Option<&str>) -> Self {
        let floor = saved.and_then(Floor::restored);
        let mut reader = Self {
            presence: Presence::new(layout.clone(), Arc::clone(&machine)),
            rows: Rows::new(layout.summaries(), machine.instant()),
            agenda: Agenda::default(),
            records: BTreeMap::new(),
            floor: floor.unwrap_or_else(|| Floor::at_first_start(machine.now().wall)),
            start_mode: floor.map_or(Mode::FirstStart, |it| Mode::CatchUp(it.read_until)),
            starting: BTreeSet::new(),
            connected: VecDeque::new(),
            dull_reads: 0,
            warnings: Warnings::default(),
            layout,
            machine,
        };
        reader.hint_everything(false);
        reader
    }

    /// Takes up a conversation from [`Report::saved`]. If that cannot be read, we do not know which of
    /// its events have fired, and nothing in it until now is news.
    pub fn resume(&mut self, id: &str, saved: &str) -> serde_json::Result<()> {
        let now = self.machine.now();
        let (conversation, result) = match Conversation::restored(saved, self.floor.read_until, now)
        {
            Ok(restored) => (restored, Ok(())),
            Err(error) => (Conversation::new(Mark::at(now.wall)), Err(error)),
        };
        if !conversation.is_at_rest() || conversation.has_stale_row() || conversation.awaits_steps()
        {
            self.revisit(id);
        }
        let mut record = Record::new(id, conversation, &self.layout);
        record.is_lost = result.is_err();
        self.records.insert(id.to_owned(), record);
        result
    }

    /// What to save besides the conversations. `None` until the first start has seen all rows.
    pub fn saved(&self) -> Option<String> {
        let is_incomplete = self.start_mode == Mode::FirstStart && self.rows.is_starting();
        self.floor.saved().filter(|_| !is_incomplete)
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The same folder, by another path. The old one may cease to lead there.
    pub fn respell(&mut self, path: PathBuf) {
        self.layout = Layout(path);
        self.rows.respell(self.layout.summaries());
        self.presence.respell(self.layout.clone());
        for (id, record) in &mut self.records {
            record.respell(id, &self.layout);
        }
    }

    pub fn hint_summaries(&mut self) {
        self.rows.hint(self.machine.instant());
    }

    pub fn hint_store(&mut self, name: &OsStr) {
        if let Some(id) = layout::id_of_store(name) {
            self.revisit(id);
        }
    }

    pub fn hint_lock(&mut self, name: &OsStr, opened: bool) {
        if let Some(id) = layout::id_of_lock(name)
            && self.presence.hint(id, opened, self.machine.instant())
        {
            self.note_lock_changed(id);
        }
    }

    /// Anything may have changed. `new_watches` says that events may be missed a little longer.
    pub fn hint_everything(&mut self, new_watches: bool) {
        let now = self.machine.instant();
        // A turn in one at rest changes its row.
        for (id, record) in &self.records {
            if !record.conversation.is_at_rest() {
                self.agenda.plan(id, When::Unread(now));
            }
        }
        self.rows.hint(now);
        self.presence.survey(new_watches, now);
    }

    /// Has the next look read a conversation.
    pub fn revisit(&mut self, id: &str) {
        self.agenda.plan(id, When::Unread(self.machine.instant()));
    }

    /// Plans a read of every conversation that a lock's change of hands concerns.
    fn note_lock_changed(&mut self, id: &str) {
        let now = When::Unread(self.machine.instant());
        for (other, record) in &self.records {
            let is_its_subagent = record.root == id && !record.conversation.is_at_rest();
            // A process that has let go of another lock may be the one that has taken this.
            if is_its_subagent || record.conversation.is_leaving() {
                self.agenda.plan(other, now);
            }
        }
        self.agenda.plan(id, now);
    }

    /// When the next look is due. The machine wakes the caller when a search of the locks has finished.
    pub fn deadline(&self) -> Option<Instant> {
        // The first read waits for the first survey of the locks.
        let reads = [
            self.agenda.deadline(self.machine.instant()),
            self.rows.deadline(),
        ];
        let reads = reads
            .into_iter()
            .flatten()
            .filter(|_| self.presence.is_ready());
        reads.chain(self.presence.deadline()).min()
    }

    /// Whether some of what was there before we came has not been observed at all.
    pub fn is_starting(&self) -> bool {
        let is_unobserved = |id| self.records.get(id).is_some_and(|it| !it.is_observed);
        self.rows.is_starting() || self.starting.iter().any(is_unobserved)
    }

    /// Whether more may follow of what was there before we came.
    pub fn is_catching_up(&self) -> bool {
        self.rows.is_starting() || !self.starting.is_empty()
    }

    /// Whether a turn's end waits for its store, so that no hint may be put off.
    pub fn is_urgent(&self) -> bool {
        self.agenda.planned().any(|id| self.awaits_reason(id))
    }

    /// Whether a conversation's read, or an event that waits for its reason, is just to come.
    pub fn is_settling(&self, id: &str) -> bool {
        self.agenda.is_unread(id) || self.awaits_reason(id)
    }

    fn awaits_reason(&self, id: &str) -> bool {
        let conversation = self.records.get(id).map(|record| &record.conversation);
        conversation.is_some_and(|it| it.is_in_turn() && it.is_settling(self.machine.now().steady))
    }

    /// Whether the stores are being written to no purpose of ours, so that their hints can wait. It
    /// takes one more such write to say so again.
    pub fn take_streaming(&mut self) -> bool {
        let is_streaming = self.dull_reads >= STREAMING;
        if is_streaming {
            self.dull_reads = STREAMING - 1;
        }
        is_streaming
    }

    pub fn stray_locks(&self) -> Vec<PathBuf> {
        self.presence.strays()
    }

    /// The conversations in which something is open.
    pub fn open(&self) -> impl Iterator<Item = &String> {
        let open = self
            .records
            .iter()
            .filter(|(_, it)| it.conversation.has_open_pairs());
        open.map(|(id, _)| id)
    }

    /// What is open in a conversation. `now` dates a pair whose start we do not know.
    pub fn snapshot(&self, id: &str, now: Timestamp) -> Snapshot {
        let snapshot = |record: &Record| record.conversation.snapshot(id, now);
        self.records.get(id).map(snapshot).unwrap_or_default()
    }

    /// Reads an earlier event's private fields again.
    pub fn fill_in(&mut self, event: &mut Event, private: PrivateFields) {
        if !facts::has_private_fields(event, private) {
            return;
        }
        let id = event.conversation.id.clone();
        let mut unknown = self.new_record(&id);
        let record = self.records.get_mut(&id).unwrap_or(&mut unknown);
        record.fill_in(event, private, &*self.machine);
    }

    fn new_record(&self, id: &str) -> Record {
        let conversation = Conversation::new(Mark::at(self.floor.time()));
        Record::new(id, conversation, &self.layout)
    }
}

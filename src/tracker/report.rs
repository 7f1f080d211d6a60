//! Turns what the tracker decides into events with their fields.

use std::path::PathBuf;

use super::conversation::Conversation;
use crate::event::{Event, Kind, Reason};
use crate::moment::{Moment, ReadTime};
use crate::observation::Call;
use crate::text::clean;

/// The events of one observation.
pub struct Report<'a> {
    pub id: &'a str,
    pub read: ReadTime,
    /// What opens now was there before we looked, and is not announced.
    pub muted: bool,
    pub late: bool,
    pub events: Vec<Event>,
}

impl Report<'_> {
    /// When a pair that opens now began, if we saw it begin.
    pub fn moment(&self) -> Option<Moment> {
        (!self.muted).then_some(self.read.ended)
    }

    pub fn add(
        &mut self,
        about: &Conversation,
        kind: Kind,
        reason: Option<Reason>,
        fill: impl FnOnce(&mut Event),
    ) {
        if !self.muted {
            let mut event = Event {
                reason,
                late: self.late,
                ..describe(self.id, about, kind, self.read.ended)
            };
            fill(&mut event);
            self.events.push(event);
        }
    }

    pub fn name_call(event: &mut Event, call: &Call) {
        (event.tool, event.detail) = (call.tool.clone(), call.detail.clone());
    }
}

/// An event with the fields that come from the conversation's row and process.
pub fn describe(id: &str, about: &Conversation, kind: Kind, now: Moment) -> Event {
    let mut event = Event::new(kind, id, now.wall);
    if let Some(row) = &about.row {
        event.parent_id = row.parent.as_deref().map(clean);
        event.title = row.title.clone();
        event.step_count = row.progress.steps;
        event.workspaces = row.workspaces.iter().map(PathBuf::from).collect();
    }
    if let Some(process) = &about.process {
        if event.workspaces.is_empty() {
            event
                .workspaces
                .extend(process.cwd.as_ref().map(PathBuf::from));
        }
        event.nested = process.nested;
        event.terminal = crate::event::Terminal::of(process);
    }
    event
}

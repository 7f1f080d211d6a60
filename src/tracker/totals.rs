//! The fields of `turn_end` that add up over the turn's steps: its files, its model and its tokens.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::observation::{Edit, Step};
use crate::model::Event;

/// Steps can be added in any order, each once.
#[derive(Clone, Default)]
pub struct Totals {
    has_steps: bool,
    /// By step.
    files: BTreeMap<i64, Arc<Path>>,
    has_unknown_edit: bool,
    /// The last step that names a model, and that name.
    model: Option<(i64, String)>,
    input_tokens: Option<i64>,
    output_tokens: Option<i64>,
    last_call: Option<LastCall>,
}

#[derive(Clone)]
struct LastCall {
    step: i64,
    needs_review: bool,
    /// The plan's file, if it needs a review.
    plan: Option<String>,
}

impl Totals {
    pub fn add(&mut self, step: &Step) {
        let share = &step.share;
        self.has_steps = true;
        match &share.edit {
            Edit::File(path) => drop(self.files.insert(step.at, Arc::clone(path))),
            Edit::Unknown => self.has_unknown_edit = true,
            Edit::None => {}
        }
        if let Some(name) = &share.model
            && self.model.as_ref().is_none_or(|(at, _)| *at < step.at)
        {
            self.model = Some((step.at, name.clone()));
        }
        self.input_tokens = sum(self.input_tokens, share.input_tokens);
        self.output_tokens = sum(self.output_tokens, share.output_tokens);
        if step.call.tool.is_some() && self.last_call.as_ref().is_none_or(|it| it.step < step.at) {
            self.last_call = Some(LastCall {
                step: step.at,
                needs_review: step.needs_review,
                plan: step
                    .needs_review
                    .then(|| step.call.detail.clone())
                    .flatten(),
            });
        }
    }

    pub fn fill_in(&self, event: &mut Event) {
        event.files = self.files();
        event.model = self.model.as_ref().map(|(_, name)| name.clone());
        event.input_tokens = self.input_tokens;
        event.output_tokens = self.output_tokens;
    }

    /// For a turn that has completed: whether its last call wrote a plan that waits for a review.
    pub fn fill_in_review(&self, event: &mut Event) {
        if let Some(call) = self.last_call.as_ref().filter(|call| call.needs_review) {
            event.needs_review = Some(true);
            event.detail.clone_from(&call.plan);
        }
    }

    /// `None` rather than an empty list if a file that we cannot name may have changed.
    fn files(&self) -> Option<Vec<PathBuf>> {
        let is_known = !self.files.is_empty() || (self.has_steps && !self.has_unknown_edit);
        let mut seen = HashSet::new();
        let distinct = self
            .files
            .values()
            .filter(|path| seen.insert(path.as_os_str()));
        is_known.then(|| distinct.map(|path| path.to_path_buf()).collect())
    }
}

/// `None` if neither is known.
fn sum(one: Option<i64>, other: Option<i64>) -> Option<i64> {
    one.into_iter().chain(other).reduce(i64::saturating_add)
}

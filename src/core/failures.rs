//! Which hooks have failed, in which workspaces. Each failure has its notice until that hook next
//! succeeds there.

use std::collections::BTreeMap;
use std::time::Duration;

use super::conversations::Conversations;
use super::effects::Notice;
use super::notices::Notices;
use super::saved::{Change, Kept, KeptId, Site};
use super::step::{Ending, Step};
use super::timers::{Deadline, Timer};
use crate::config::Config;
use crate::model::moment::Steady;
use crate::model::outcome::Outcome;
use crate::model::{ConversationId, HookState};

/// Failures that follow each other faster than this share a banner, which comes with the last.
const BETWEEN_BANNERS: Duration = Duration::from_secs(2);
/// The same for the repeats of one event.
const BETWEEN_REPEATS: Duration = Duration::from_secs(30);
/// For one more, the oldest is forgotten.
const MAX_FAILURES: usize = 256;

#[derive(Default)]
pub struct Failures(BTreeMap<Site, Failure>);

struct Failure {
    conversation: ConversationId,
    state: Box<HookState>,
    last_banner: Option<Steady>,
}

impl Failures {
    pub fn resume(&mut self, site: Site, conversation: ConversationId, state: Box<HookState>) {
        let failure = Failure {
            conversation,
            state,
            last_banner: None,
        };
        self.0.insert(site, failure);
    }

    pub fn states(&self) -> impl Iterator<Item = &HookState> {
        self.0.values().map(|failure| &*failure.state)
    }

    pub fn note(
        &mut self,
        ending: &Ending,
        config: &Config,
        notices: &mut Notices,
        step: &mut Step,
    ) {
        let site = Site::of(&ending.hook, &ending.event, ending.workspace);
        if ending.record.outcome == Outcome::Ok {
            self.forget(&site, notices, step);
        } else if ending.record.has_failed() && config.notifies_failure_of(&site.hook) {
            self.add(site, ending, notices, step);
        }
    }

    fn add(&mut self, site: Site, ending: &Ending, notices: &mut Notices, step: &mut Step) {
        let Ending {
            event,
            workspace,
            record,
            ..
        } = ending;
        let state = Box::new(HookState {
            failure: Some(record.why.clone().unwrap_or_default()),
            ..HookState::new(&record.hook, event, *workspace, step.now.wall)
        });
        let earlier = self.0.remove(&site);
        let is_repeat = earlier
            .as_ref()
            .is_some_and(|it| it.state.event.seq == event.seq);
        let last_banner = earlier.and_then(|it| it.last_banner);
        step.effects.change(Change::keep(Kept::Failure {
            site: site.clone(),
            conversation: event.conversation.clone(),
            state: state.clone(),
        }));
        let failure = Failure {
            conversation: event.conversation.clone(),
            state,
            last_banner,
        };
        self.0.insert(site.clone(), failure);

        let rest = if is_repeat {
            BETWEEN_REPEATS
        } else {
            BETWEEN_BANNERS
        };
        match last_banner.map(|last| last + rest) {
            Some(next) if next > step.now.awake => step
                .timers
                .set(Timer::NextBanner(site), Deadline::Awake(next)),
            _ => self.show(site, notices, step),
        }
        if self.0.len() > MAX_FAILURES
            && let Some((oldest, _)) = self.0.iter().min_by_key(|(_, it)| it.state.since)
        {
            self.forget(&oldest.clone(), notices, step);
        }
    }

    pub fn show(&mut self, site: Site, notices: &mut Notices, step: &mut Step) {
        step.timers.stop(&Timer::NextBanner(site.clone()));
        if let Some(failure) = self.0.get_mut(&site) {
            failure.last_banner = Some(step.now.awake);
            let state = failure.state.clone();
            notices.raise(Notice::HookFailed { site, state });
        }
    }

    pub fn follow_config(&mut self, config: &Config, notices: &mut Notices, step: &mut Step) {
        self.forget_where(
            |site, _| !config.notifies_failure_of(&site.hook),
            notices,
            step,
        );
    }

    /// A worktree that has been deleted never succeeds again, so a failure goes with its conversation.
    pub fn follow_conversations(
        &mut self,
        all: &Conversations,
        notices: &mut Notices,
        step: &mut Step,
    ) {
        self.forget_where(|_, it| all.get(&it.conversation).is_none(), notices, step);
    }

    fn forget_where(
        &mut self,
        is_over: impl Fn(&Site, &Failure) -> bool,
        notices: &mut Notices,
        step: &mut Step,
    ) {
        let over = self.0.iter().filter(|(site, it)| is_over(site, it));
        for site in Vec::from_iter(over.map(|(site, _)| site.clone())) {
            self.forget(&site, notices, step);
        }
    }

    fn forget(&mut self, site: &Site, notices: &mut Notices, step: &mut Step) {
        notices.clear_failure(site, step);
        if self.0.remove(site).is_some() {
            step.timers.stop(&Timer::NextBanner(site.clone()));
            step.effects
                .change(Change::Kept(KeptId::Failure(site.clone()), None));
        }
    }
}

//! Which hooks have failed, in which workspaces. Each failure has its notice until that hook next
//! succeeds there, or the config sends it elsewhere.

use std::collections::BTreeMap;
use std::time::Duration;

use super::conversations::Conversations;
use super::effects::Notice;
use super::notices::Notices;
use super::saved::{Change, Failure, Kept, KeptId, Site};
use super::step::{Ending, Step};
use super::timers::{Deadline, Timer};
use crate::config::{Choice, Config};
use crate::model::HookState;
use crate::model::outcome::Outcome;

/// Failures that follow each other faster than this share a banner, which comes with the last.
const BETWEEN_BANNERS: Duration = Duration::from_secs(2);
/// The same for the repeats of one event.
const BETWEEN_REPEATS: Duration = Duration::from_secs(30);
/// For one more, the oldest is forgotten.
const MAX_FAILURES: usize = 256;

#[derive(Default)]
pub struct Failures(BTreeMap<Site, Failure>);

impl Failures {
    pub fn resume(&mut self, failure: Failure) {
        self.0.insert(failure.site.clone(), failure);
    }

    pub fn states(&self) -> impl Iterator<Item = &HookState> {
        self.0.values().map(|failure| &failure.state)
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
        } else if ending.record.has_failed() && is_still_wanted(ending, config) {
            self.add(site, ending, notices, step);
        }
    }

    fn add(&mut self, site: Site, ending: &Ending, notices: &mut Notices, step: &mut Step) {
        let Ending { event, record, .. } = ending;
        let earlier = self.0.remove(&site);
        let is_repeat = earlier
            .as_ref()
            .is_some_and(|it| it.state.event.seq == event.seq);
        let last_banner = earlier.and_then(|it| it.last_banner);
        let failure = Failure {
            site: site.clone(),
            scope: ending.hook.filter.scope(),
            conversation: event.conversation.clone(),
            state: HookState {
                failure: Some(record.why.clone().unwrap_or_default()),
                ..HookState::new(&record.hook, event, ending.workspace, step.now.wall)
            },
            last_banner,
        };
        let kept = Kept::Failure(Box::new(failure.clone()));
        step.effects.change(Change::keep(kept));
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
            let state = Box::new(failure.state.clone());
            notices.raise(Notice::HookFailed { site, state });
        }
    }

    pub fn follow_config(&mut self, config: &Config, notices: &mut Notices, step: &mut Step) {
        let is_stale = |it: &Failure| {
            let hook = config.notified_hook(&it.site.hook);
            hook.is_none_or(|hook| hook.filter.scope() != it.scope)
        };
        self.forget_where(is_stale, notices, step);
    }

    /// A worktree that has been deleted never succeeds again, so a failure goes with its conversation.
    pub fn follow_conversations(
        &mut self,
        all: &Conversations,
        notices: &mut Notices,
        step: &mut Step,
    ) {
        self.forget_where(|it| all.get(&it.conversation).is_none(), notices, step);
    }

    fn forget_where(
        &mut self,
        is_over: impl Fn(&Failure) -> bool,
        notices: &mut Notices,
        step: &mut Step,
    ) {
        let over = self.0.values().filter(|it| is_over(it));
        for site in Vec::from_iter(over.map(|it| it.site.clone())) {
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

/// A run that the user has taken out of the config is no failure to them.
fn is_still_wanted(ending: &Ending, config: &Config) -> bool {
    config.notified_hook(&ending.hook.key).is_some_and(|hook| {
        hook.filter.scope() == ending.hook.filter.scope()
            && !matches!(hook.choose(&ending.event), Choice::Skip(_))
    })
}

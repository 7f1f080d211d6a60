//! The notifications that are about no one event: a bad config, a failing hook, a link that stays
//! down, and a quota that is back. Each has one topic, so it is on the screen at most once.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::conversations::Conversations;
use super::effects::{Action, Notice};
use super::links::Links;
use super::saved::Site;
use super::step::Step;
use super::timers::Timer;
use crate::config::Config;
use crate::model::Conversation;

const CONFIG: &str = "config";
const QUOTA: &str = "quota";
const HOOK: &str = "hook ";
const LINK: &str = "link ";
const OUTAGE: Duration = Duration::from_secs(60);
/// Conversations that hit one quota work out its reset a little differently.
const SAME_QUOTA: SignedDuration = SignedDuration::from_mins(2);
/// That a quota is back is news for this long, so that it outlasts a night's pause or suspend.
const QUOTA_NEWS: SignedDuration = SignedDuration::from_hours(24);
const MAX_QUOTAS: usize = 16;

#[derive(Default)]
pub struct Notices {
    /// The topics that are on the screen, or on their way there.
    up: BTreeSet<String>,
    /// Raised, and not yet shown. They stay here during a pause.
    unshown: BTreeMap<String, Notice>,
}

impl Notice {
    pub fn topic(&self) -> String {
        match self {
            Self::BadConfig { .. } => CONFIG.to_owned(),
            Self::HookFailed { site, .. } => failure_topic(site),
            Self::LinkDown { link, .. } => format!("{LINK}{}", link.name),
            Self::QuotaBack => QUOTA.to_owned(),
        }
    }
}

impl Notices {
    /// Takes charge of a notification that an earlier daemon left, if it is a notice.
    pub fn adopt(&mut self, topic: &str) {
        if topic == QUOTA || topic.starts_with(HOOK) || topic.starts_with(LINK) {
            self.up.insert(topic.to_owned());
        }
    }

    /// The user has just saved the config, so this is shown even during a pause.
    pub fn note_config(&mut self, fault: Option<String>, step: &mut Step) {
        step.effects.act(match fault {
            Some(why) => Action::Show(Notice::BadConfig { why }),
            None => Action::TakeDown(CONFIG.to_owned(), None),
        });
    }

    pub fn follow_config(&mut self, config: &Config, step: &mut Step) {
        let is_wanted = |site: &str| {
            let key = site.split_once('\t').map(|(key, _)| key);
            key.is_some_and(|key| config.notified_hook(key).is_some())
        };
        self.clear_where(HOOK, |site| !is_wanted(site), step);
    }

    pub fn clear_failure(&mut self, site: &Site, step: &mut Step) {
        self.clear(&failure_topic(site), step);
    }

    /// Times an outage while something is running or waiting there, and ends the notice of any other.
    pub fn follow_links(&mut self, links: &Links, conversations: &Conversations, step: &mut Step) {
        let mut outages = Vec::new();
        for link in links.states() {
            let timer = Timer::LinkOutage(link.name.clone());
            if links.has_caught_up(&link.name) || busy_on(&link.name, conversations) == 0 {
                step.timers.stop(&timer);
                continue;
            }
            outages.push(link.name.as_str());
            if !step.timers.is_set(&timer) && !self.up.contains(&format!("{LINK}{}", link.name)) {
                step.timers.set(timer, step.now.after(OUTAGE));
            }
        }
        self.clear_where(LINK, |name| !outages.contains(&name), step);
    }

    pub fn note_outage(&mut self, name: &str, links: &Links, conversations: &Conversations) {
        if let Some(link) = links.states().find(|link| link.name == name) {
            self.raise(Notice::LinkDown {
                link: link.clone(),
                busy: busy_on(name, conversations),
            });
        }
    }

    pub fn note_used_up_quota(&mut self, resets_at: Timestamp, step: &mut Step) {
        let is_same = |known: Timestamp| known.duration_since(resets_at).abs() < SAME_QUOTA;
        // After a gap, errors come in whose quota is back already.
        if resets_at <= step.now.wall && step.totals.last_quota_back.is_some_and(is_same) {
            return;
        }
        let resets = &mut step.totals.quota_resets;
        match resets.iter_mut().find(|known| is_same(**known)) {
            Some(known) => *known = resets_at.max(*known),
            None => resets.push(resets_at),
        }
        resets.sort();
        resets.truncate(MAX_QUOTAS);
        self.clear(QUOTA, step);
    }

    pub fn note_quota_back(&mut self, is_wanted: bool, step: &mut Step) {
        let now = step.now.wall;
        let past = step
            .totals
            .quota_resets
            .extract_if(.., |reset| *reset <= now);
        let Some(last) = past.last() else { return };
        step.totals.last_quota_back = Some(last);
        if is_wanted && now.duration_since(last) < QUOTA_NEWS {
            self.raise(Notice::QuotaBack);
        }
    }

    /// Whoever sends a prompt no longer needs to hear that they can.
    pub fn note_turn_start(&mut self, step: &mut Step) {
        self.clear(QUOTA, step);
    }

    pub fn show_raised(&mut self, step: &mut Step) {
        for notice in mem::take(&mut self.unshown).into_values() {
            step.effects.act(Action::Show(notice));
        }
    }

    pub fn raise(&mut self, notice: Notice) {
        self.up.insert(notice.topic());
        self.unshown.insert(notice.topic(), notice);
    }

    fn clear(&mut self, topic: &str, step: &mut Step) {
        self.unshown.remove(topic);
        if self.up.remove(topic) {
            step.effects.act(Action::TakeDown(topic.to_owned(), None));
        }
    }

    fn clear_where(&mut self, prefix: &str, is_over: impl Fn(&str) -> bool, step: &mut Step) {
        let over = self
            .up
            .iter()
            .filter(|topic| topic.strip_prefix(prefix).is_some_and(&is_over));
        for topic in Vec::from_iter(over.cloned()) {
            self.clear(&topic, step);
        }
    }
}

/// A hook's key holds no tab.
fn failure_topic(site: &Site) -> String {
    let remote = site.remote.as_deref().unwrap_or_default();
    format!("{HOOK}{}\t{remote}:{}", site.hook, site.workspace)
}

fn busy_on(name: &str, conversations: &Conversations) -> usize {
    let is_there = |it: &&Conversation| it.latest().conversation.remote.as_deref() == Some(name);
    conversations.in_turn().filter(is_there).count()
}

//! The desktops that tell something about their windows and their user, each behind [`Desktop`].

pub mod gnome;
pub mod kwin;
pub mod login;
pub mod sway;
pub mod x11;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

/// While the user is active, a desktop says so at most this often.
const ACTIVITY_PAUSE: Duration = Duration::from_secs(1);

/// Returns whether anybody still listens.
pub type Wake = Arc<dyn Fn() -> bool + Send + Sync>;

pub trait Desktop: Send + Sync {
    fn name(&self) -> &'static str;

    /// It tells this desktop from all others.
    fn address(&self) -> &str;

    /// The state has at least the windows of the first of these processes that has any.
    fn state(&self, programs: &[i32]) -> Result<State>;

    fn can_raise(&self) -> bool {
        true
    }

    fn raise(&self, window: &Window) -> Result<()>;

    /// The time that a program must give to be allowed to raise its own window.
    fn activation_time(&self) -> Option<u32> {
        None
    }

    /// Calls `wake` whenever the user may have done something, for as long as that is wanted.
    fn listen(&self, _wake: &Wake) -> Result<()> {
        bail!("{} has no events for us", self.name())
    }
}

#[derive(Default)]
pub struct State {
    pub windows: Vec<Window>,
    pub has_all_windows: bool,
    /// The last key or move of the mouse, in any window.
    pub last_input: Option<Timestamp>,
    /// A screen saver or a lock hides all windows.
    pub is_covered: bool,
}

#[derive(Clone, Debug, serde::Deserialize)]
pub struct Window {
    pub id: String,
    pub pid: i32,
    pub title: String,
    pub is_active: bool,
}

/// `asked` is from before the question, so that a slow answer never makes the input seem later.
fn time_of_input(asked: Timestamp, idle_milliseconds: u64) -> Option<Timestamp> {
    asked
        .checked_sub(Duration::from_millis(idle_milliseconds))
        .ok()
}

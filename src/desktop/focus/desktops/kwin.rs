//! Plasma 6 on Wayland. KWin tells and raises windows only for a script, which runs once and
//! unloads itself. It does not tell the time of the last input, and only a script that stays
//! loaded could hear of a change.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_lite::{StreamExt, future};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use zbus::MessageStream;

use super::{Desktop, State, Window};
use crate::desktop::bus::Bus;
use crate::desktop::time_limit::TIMEOUT;

const KWIN: &str = "org.kde.KWin";
/// A script that has not answered by then has probably not been started.
const START_TIMEOUT: Duration = Duration::from_millis(100);
const WINDOWS: &str = "return workspace.windowList()
    .filter(window => window.normalWindow)
    .map(window => ({
        id: String(window.internalId),
        pid: window.pid,
        title: window.caption,
        is_active: window.active,
    }));";

/// KWin numbers a new script by counting the loaded ones, so two at once can get one number.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct KWin {
    bus_address: String,
}

impl KWin {
    pub fn on(bus_address: &str) -> Self {
        Self {
            bus_address: bus_address.to_owned(),
        }
    }

    /// Runs the body of a JavaScript function, and gives what it returns.
    fn evaluate<T: DeserializeOwned>(&self, body: &str) -> Result<T> {
        let _turn = ONE_AT_A_TIME.lock();
        let bus = Bus::at(&self.bus_address)?;
        let mut file = tempfile::Builder::new().prefix("agy-hookd-").tempfile()?;
        // KWin knows a script by its path.
        let path = file.path().to_str().context("TMPDIR is not UTF-8")?;
        let path = path.to_owned();
        file.write_all(script(body, &path, &bus.own_name()?).as_bytes())?;

        let scripting = bus.object(KWIN, "/Scripting", "org.kde.kwin.Scripting");
        let answer = scripting
            .ask("loadScript", &path)
            .and_then(|number| run(&bus, number, &path));
        if answer.is_err() {
            let _ = scripting.call("unloadScript", &path);
        }
        serde_json::from_str(&answer?).context("this KWin does not run our script")
    }
}

fn script(body: &str, path: &str, our_name: &str) -> String {
    let path = serde_json::Value::from(path);
    format!(
        "let answer = null;
        try {{
            answer = (() => {{ {body} }})();
        }} finally {{
            callDBus('{our_name}', '/', 'agy_hookd.Script', 'Answer', {path}, JSON.stringify(answer));
            callDBus('{KWIN}', '/Scripting', 'org.kde.kwin.Scripting', 'unloadScript', {path});
        }}"
    )
}

fn run(bus: &Bus, number: i32, path: &str) -> Result<String> {
    let mut messages = bus.messages();
    let object = format!("/Scripting/Script{number}");
    let script = bus.object(KWIN, &object, "org.kde.kwin.Script");
    if script.call("run", &()).is_ok()
        && let Some(answer) = await_answer(bus, &mut messages, path, START_TIMEOUT)
    {
        return Ok(answer);
    }
    // The number was also another script's. This starts all that are loaded and not yet running.
    let scripting = bus.object(KWIN, "/Scripting", "org.kde.kwin.Scripting");
    scripting.call("start", &())?;
    await_answer(bus, &mut messages, path, TIMEOUT).context("KWin does not answer")
}

fn await_answer(
    bus: &Bus,
    messages: &mut MessageStream,
    path: &str,
    timeout: Duration,
) -> Option<String> {
    let deadline = Instant::now() + timeout;
    while Instant::now() < deadline {
        let Some(next) = future::block_on(future::poll_once(messages.next())) else {
            thread::sleep(Duration::from_millis(1));
            continue;
        };
        let message = next?.ok()?;
        if let Ok((from, answer)) = message.body().deserialize::<(String, String)>()
            && from == path
        {
            bus.acknowledge(&message);
            return Some(answer);
        }
    }
    None
}

impl Desktop for KWin {
    fn name(&self) -> &'static str {
        "Plasma"
    }

    fn address(&self) -> &str {
        &self.bus_address
    }

    fn state(&self, _: &[i32]) -> Result<State> {
        Ok(State {
            windows: self.evaluate(WINDOWS)?,
            has_all_windows: true,
            ..State::default()
        })
    }

    fn raise(&self, window: &Window) -> Result<()> {
        let id = serde_json::Value::from(window.id.as_str());
        let is_found: bool = self.evaluate(&format!(
            "const found = workspace.windowList().find(window => String(window.internalId) === {id});
            if (found) workspace.activeWindow = found;
            return Boolean(found);"
        ))?;
        if !is_found {
            bail!("its window has closed");
        }
        Ok(())
    }
}

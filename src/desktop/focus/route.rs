//! The ways from agy's terminal, out through any panes, to a terminal that a person sits at.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;

use super::panes::editor::EditorPane;
use super::panes::screen::ScreenWindow;
use super::panes::zellij::ZellijPane;
use super::panes::{Client, Pane, tmux};
use super::survey::Survey;
use super::tty::{Tty, started_after};
use crate::model::Terminal;
use crate::platform::procfs;

/// Panes can be attached to each other in a circle.
const MAX_DEPTH: usize = 4;

/// Where agy's terminal is now. At least one of the two is there.
pub struct Place {
    /// With agy on it, or after its exit the shell that it ran in.
    pub tty: Option<Tty>,
    pub pane: Option<Rc<dyn Pane>>,
}

#[derive(Clone)]
pub struct Route {
    /// From agy's own pane outwards.
    pub steps: Vec<Step>,
    pub outer: Tty,
}

/// From a pane to one of its clients.
#[derive(Clone)]
pub struct Step {
    pub pane: Rc<dyn Pane>,
    pub pane_tty: Option<PathBuf>,
    pub client: Client,
}

impl Place {
    /// `None` if the terminal is gone. It fails if tmux does not answer.
    pub fn find(terminal: &Terminal, survey: &Survey) -> Result<Option<Self>> {
        let agy = live_agy(terminal);
        // Read again, a start time stays comparable with others after the clock has been set.
        let started = agy.as_ref().and_then(|agy| procfs::start_time(agy.pid()));
        let started = started.or(terminal.started);
        let tty = agy.or_else(|| shell(terminal, survey));

        let named = terminal
            .tmux_socket
            .as_deref()
            .zip(terminal.tmux_pane.as_deref());
        let mut pane = match named {
            Some((socket, id)) => tmux_pane(
                survey.tmux(socket, tty.as_ref())?,
                id,
                terminal.tty.as_deref(),
            ),
            None => None,
        };
        pane = pane.filter(|pane| !server_started_after_agy(&**pane, started));
        if let (None, Some(tty)) = (&pane, &tty) {
            pane = pane_of_another_kind(tty, survey);
        }
        Ok((tty.is_some() || pane.is_some()).then_some(Self { tty, pane }))
    }

    /// The best one to take the user along comes first. There is none if nobody is attached.
    pub fn routes(&self, survey: &Survey) -> Vec<Route> {
        self.routes_after(&[], survey)
    }

    fn routes_after(&self, steps: &[Step], survey: &Survey) -> Vec<Route> {
        let Some(pane) = self.pane.as_ref().filter(|_| steps.len() < MAX_DEPTH) else {
            let route = |outer: &Tty| Route {
                steps: steps.to_vec(),
                outer: outer.clone(),
            };
            return self.tty.iter().map(route).collect();
        };
        let mut routes = Vec::new();
        for client in pane.clients() {
            let Ok(outer) = Self::of_client(&client.tty, survey) else {
                continue;
            };
            let mut steps = steps.to_vec();
            steps.push(Step {
                pane: pane.clone(),
                pane_tty: self.tty.as_ref().map(|tty| tty.path().to_owned()),
                client,
            });
            routes.extend(outer.routes_after(&steps, survey));
        }
        routes
    }

    pub fn of_client(tty: &Tty, survey: &Survey) -> Result<Self> {
        let process = procfs::process(tty.pid());
        let named = process.and_then(|process| process.tmux_socket.zip(process.tmux_pane));
        let pane = match named {
            Some((socket, id)) => tmux_pane(
                survey.tmux(Path::new(&socket), Some(tty))?,
                &id,
                Some(tty.path()),
            ),
            None => None,
        };
        Ok(Self {
            pane: pane.or_else(|| pane_of_another_kind(tty, survey)),
            tty: Some(tty.clone()),
        })
    }
}

impl Route {
    /// Its clients are attached to the sessions that have agy's pane.
    pub fn is_in_session(&self) -> bool {
        self.steps.iter().all(|step| step.client.is_in_session)
    }
}

/// Its start time is not compared, as that shifts when the clock is set.
fn live_agy(terminal: &Terminal) -> Option<Tty> {
    let tty = Tty::of(terminal.pid?)?;
    (Some(tty.path()) == terminal.tty.as_deref()).then_some(tty)
}

fn shell(terminal: &Terminal, survey: &Survey) -> Option<Tty> {
    let leader = survey.leader(terminal.tty.as_ref()?)?;
    Tty::of(leader).filter(|_| !started_after(leader, terminal.started))
}

/// A new server on the same socket gives out the same ids, often on the same terminals.
fn server_started_after_agy(pane: &dyn Pane, agy_started: Option<Timestamp>) -> bool {
    pane.server()
        .is_some_and(|server| started_after(server, agy_started))
}

fn tmux_pane(
    server: Option<Rc<tmux::Server>>,
    id: &str,
    tty: Option<&Path>,
) -> Option<Rc<dyn Pane>> {
    Some(Rc::new(server?.pane(id, tty)?))
}

fn pane_of_another_kind(tty: &Tty, survey: &Survey) -> Option<Rc<dyn Pane>> {
    if let Some(window) = ScreenWindow::of(tty, survey.timeout()) {
        return Some(Rc::new(window));
    }
    if let Some(pane) = ZellijPane::of(tty, survey.timeout()) {
        return Some(Rc::new(pane));
    }
    EditorPane::of(tty).map(|pane| Rc::new(pane) as _)
}

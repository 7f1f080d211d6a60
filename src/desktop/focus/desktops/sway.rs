//! sway, through its socket. It does not tell the time of the last input.

use std::os::unix::net::UnixStream;

use anyhow::Result;
use swayipc::{Connection, EventType};

use super::{Desktop, State, Wake, Window};
use crate::desktop::time_limit::TIMEOUT;

pub struct Sway {
    socket: String,
}

impl Sway {
    pub fn at(socket: &str) -> Self {
        Self {
            socket: socket.to_owned(),
        }
    }

    fn connect(&self) -> Result<Connection> {
        let stream = UnixStream::connect(&self.socket)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        Ok(stream.into())
    }
}

impl Desktop for Sway {
    fn name(&self) -> &'static str {
        "sway"
    }

    fn address(&self) -> &str {
        &self.socket
    }

    fn state(&self, _: &[i32]) -> Result<State> {
        let mut nodes = vec![self.connect()?.get_tree()?];
        let mut windows = Vec::new();
        while let Some(node) = nodes.pop() {
            if let Some(pid) = node.pid {
                windows.push(Window {
                    id: node.id.to_string(),
                    pid,
                    title: node.name.unwrap_or_default(),
                    is_active: node.focused,
                });
            }
            nodes.extend(node.nodes);
            nodes.extend(node.floating_nodes);
        }
        Ok(State {
            windows,
            has_all_windows: true,
            ..State::default()
        })
    }

    fn raise(&self, window: &Window) -> Result<()> {
        let command = format!("[con_id={}] focus", window.id);
        for outcome in self.connect()?.run_command(command)? {
            outcome?;
        }
        Ok(())
    }

    fn listen(&self, wake: &Wake) -> Result<()> {
        let connection = Connection::from(UnixStream::connect(&self.socket)?);
        for event in connection.subscribe([EventType::Window, EventType::Workspace])? {
            event?;
            if !wake() {
                break;
            }
        }
        Ok(())
    }
}

//! A terminal inside a program that fills another terminal, such as vim's `:terminal`. It tells
//! nothing, and only leads on to that other terminal.

use anyhow::{Result, bail};

use super::{Client, Pane, Program};
use crate::desktop::focus::tty::Tty;
use crate::platform::procfs;

pub struct EditorPane {
    editor: Tty,
}

impl EditorPane {
    pub fn of(tty: &Tty) -> Option<Self> {
        let maker = tty.maker()?;
        let editor = Tty::of(maker).filter(|_| procfs::runs_full_screen(maker))?;
        Some(Self { editor })
    }
}

impl Pane for EditorPane {
    fn program(&self) -> Program {
        Program::Editor
    }

    fn server(&self) -> Option<i32> {
        None
    }

    fn clients(&self) -> Vec<Client> {
        vec![Client::on(self.editor.clone())]
    }

    fn is_shown_to(&self, _: &Client) -> Option<bool> {
        None
    }

    fn select(&self, _: Option<&Client>) -> Result<()> {
        bail!("it runs inside an editor")
    }
}

//! A watcher and an agy, for tests that play one conversation.

use super::*;

/// A watcher, and an agy with the conversation `c` open and one turn behind it.
pub struct Stage {
    pub watch: Running,
    pub agy: Agy,
    pub c: Script,
    pub world: World,
}

impl Stage {
    pub fn new() -> Self {
        let world = World::new();
        Self::with(world.watch(), world)
    }

    /// The watcher is a daemon with the recorder and these hooks.
    pub fn daemon(hooks: &str) -> Self {
        let world = World::new();
        Self::with(world.daemon(&format!("{hooks}{RECORDER}")), world)
    }

    pub fn with(watch: Running, world: World) -> Self {
        let mut stage = Self {
            watch,
            agy: world.agy(),
            c: Script::new("c"),
            world,
        };
        stage.agy.does(stage.c.open());
        stage.watch.expect("conversation_open");
        stage.start();
        stage.end(Ending::Reply, "turn_end:completed");
        stage
    }

    #[track_caller]
    pub fn start(&mut self) -> Value {
        self.act(Script::prompt, "turn_start")
    }

    #[track_caller]
    pub fn ask(&mut self) -> Value {
        self.act(|c| c.ask_permission("rm -rf build"), "waiting:permission")
    }

    #[track_caller]
    pub fn end(&mut self, ending: Ending, events: &str) -> Value {
        self.act(|c| c.end(ending), events)
    }

    #[track_caller]
    pub fn act<W: IntoIterator<Item = Write>>(
        &mut self,
        writes: impl FnOnce(&mut Script) -> W,
        events: &str,
    ) -> Value {
        self.agy.does(writes(&mut self.c));
        self.watch.expect(events)
    }

    /// These writes fire nothing.
    #[track_caller]
    pub fn quietly<W: IntoIterator<Item = Write>>(
        &mut self,
        writes: impl FnOnce(&mut Script) -> W,
    ) {
        self.agy.does(writes(&mut self.c));
        self.watch.expect_nothing(&mut self.agy);
    }

    /// kill -9, and a new process for what follows.
    pub fn crash(&mut self) {
        drop(std::mem::replace(&mut self.agy, self.world.agy()));
    }

    /// A [`Self::crash`] that fires these events.
    #[track_caller]
    pub fn kill(&mut self, events: &str) {
        self.crash();
        self.watch.expect(events);
    }

    /// Kills the daemon, and starts another after `meanwhile`.
    pub fn restart(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        self.watch.signal(Signal::SIGKILL);
        self.watch.wait();
        meanwhile(self);
        self.watch = self.world.start(&mut self.world.command(&["run"]));
    }
}

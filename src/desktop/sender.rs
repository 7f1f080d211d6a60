//! The one process that shows all notifications, on one connection.
//!
//! GNOME lets only the connection that sent a notification close it, tells only that one of a
//! click, and drops the notification when that connection closes. So the sender lives while
//! anything is up, apart from the daemon and over its restarts.
//!
//! A request only changes what is [`wanted`]. After each request, and after each word from the
//! desktop, [`banners`] says what should be up, and [`screen`] gives the steps that lead there.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{at, never, select};
use jiff::Timestamp;

use super::app_entry;
use super::callers::{self, Arrival, Awaited, CallerId, Callers, ReplyTo};
use super::notifications::banners::{self, Banner};
use super::notifications::connection::{Change, Connection};
use super::notifications::leftovers::Leftovers;
use super::notifications::note::NoteKind;
use super::notifications::protocol::{Call, Delivery, Request};
use super::notifications::record::{self, Record, Records};
use super::notifications::screen::{Screen, Step};
use super::notifications::server::{self as bus, Bus, CallId, Notification, Said, Server};
use super::notifications::wanted::{Serial, WantedNotes};
use crate::desktop::focus::seat;
use crate::store::StateDir;

/// How long we stay with nothing to do, for the request that started us and for the next of a burst.
const LINGER: Duration = Duration::from_millis(200);
/// If this many servers in a row die before they reply, our notification may be what kills them.
const MAX_UNANSWERED: u32 = 3;
/// GNOME refuses to close another connection's notification until it has seen that one leave.
const LEFTOVER_TRIES: u32 = 4;
const LEFTOVER_PAUSE: Duration = Duration::from_millis(100);

struct Sender {
    state: StateDir,
    callers: Callers,
    connection: Connection,
    wanted: WantedNotes,
    screen: Screen,
    leftovers: Leftovers,
    /// As the file has them.
    records: Records,
    icon: String,
    unanswered_in_a_row: u32,
    /// Threads that follow a click or close a leftover.
    errands: Vec<JoinHandle<()>>,
}

/// The listening socket is on standard input.
pub fn serve() -> Result<()> {
    let _ = nix::unistd::setsid();
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener
        .local_addr()
        .context("the daemon and `notify` start this command; it is not for people")?;
    let arrivals = callers::listen(listener)?;
    let mut sender = Sender::new(StateDir::locate()?);
    loop {
        let reports = sender.connection.reports();
        let timeout = sender.deadline(Instant::now()).map_or_else(never, at);
        select! {
            recv(arrivals) -> arrival => {
                sender.receive(arrival?);
                // A burst of calls then changes a group's notification once.
                for arrival in arrivals.try_iter().take(arrivals.len()) {
                    sender.receive(arrival);
                }
            }
            recv(reports) -> report => {
                if let Some(change) = sender.connection.hear(report?, Instant::now()) {
                    sender.hear(change);
                }
            }
            recv(timeout) -> _ => {
                sender.errands.retain(|errand| !errand.is_finished());
                if !sender.is_needed() && sender.errands.is_empty() {
                    sender.save();
                    sender.callers.say_goodbye();
                    return Ok(());
                }
            }
        }
        sender.converge(Instant::now());
    }
}

impl Sender {
    fn new(state: StateDir) -> Self {
        let records = record::load(&state);
        let mut connection = Connection::new();
        if let Some(address) = bus::find(&[]) {
            connection.move_to(address);
        }
        Self {
            state,
            callers: Callers::default(),
            connection,
            wanted: WantedNotes::default(),
            screen: Screen::default(),
            leftovers: Leftovers::new(records.clone(), Timestamp::now()),
            records,
            icon: app_entry::icon(),
            unanswered_in_a_row: 0,
            errands: Vec::new(),
        }
    }

    fn is_needed(&self) -> bool {
        !self.wanted.is_empty()
            || !self.screen.is_empty()
            || self.leftovers.has_ended()
            || self.callers.need_us()
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        if !self.is_needed() {
            return Some(now + LINGER);
        }
        let deadlines = [self.wanted.deadline(), self.connection.retry()];
        deadlines.into_iter().flatten().min()
    }

    fn receive(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Connected(caller, stream) => self.callers.add(caller, stream),
            Arrival::Call(caller, call) => self.obey(caller, call, Instant::now()),
            Arrival::HungUp(caller) => self.callers.remove(caller),
        }
    }

    fn obey(&mut self, caller: CallerId, call: Call, now: Instant) {
        let to = ReplyTo {
            caller,
            call: call.id,
        };
        self.leftovers.take_down(&call.request);
        let awaited = match call.request {
            Request::Show(note) => self.wanted.add(*note, now).map(Awaited::Note),
            Request::Prepare => {
                self.callers.stay_for(caller);
                Some(Awaited::Desktop)
            }
            Request::Rest => {
                self.callers.stop_staying_for(caller);
                None
            }
            ending => {
                self.wanted.take_down(ending, now);
                None
            }
        };
        match awaited {
            Some(awaited) => {
                self.callers.answer_later(to, awaited);
                if let Some(address) = call.bus {
                    self.use_bus(address);
                }
            }
            None => self.callers.answer(to, Delivery::Shown),
        }
        if awaited.is_some() || self.leftovers.has_ended() {
            self.connection.reach(now);
        }
    }

    /// Another address means that the user has logged in anew.
    fn use_bus(&mut self, address: String) {
        if self.connection.is_at(&address) {
            return;
        }
        if let Some((bus, server)) = self.connection.ready() {
            while let Some(Step::Close { id }) = self.screen.next_step(&[], 0) {
                bus.close(server, id);
                self.screen.closed(id);
            }
        }
        self.lose_screen();
        self.connection.move_to(address);
    }

    fn hear(&mut self, change: Change) {
        match change {
            Change::ServerLost => self.lose_screen(),
            Change::Said(Said::Shown { call, id }) => {
                self.unanswered_in_a_row = 0;
                self.wanted.mark_shown(&self.screen.confirmed(call, id));
            }
            Change::Said(Said::Token { id, token }) => self.screen.keep_token(id, token),
            Change::Said(Said::Clicked { id }) => self.follow_click(id),
            Change::Said(Said::Closed { id, by_user }) => self.note_closed(id, by_user),
            Change::Refused { call, why } => {
                let serials = self.screen.failed(call);
                self.give_up(&serials, &format!("the desktop refuses it: {why}"));
            }
            Change::Unanswered { call } => self.post_to_next_server(call),
        }
    }

    /// GNOME keeps all notifications with one desktop entry together, and drops ours to make room
    /// for another program's, such as the terminal's own. What is urgent then goes up again.
    /// Elsewhere only the user's own settings close it, and those are respected.
    fn note_closed(&mut self, id: u32, by_user: bool) {
        let is_gnome = self.connection.ready().is_some_and(|(_, it)| it.is_gnome());
        let is_accident = is_gnome && !by_user;
        let closed = self.screen.closed(id);
        self.wanted.retain(|entry| {
            !closed.contains(&entry.serial()) || (is_accident && entry.note().urgent)
        });
        self.leftovers.closed(id);
    }

    /// What is urgent is still true, and goes up again. The rest has had its turn.
    fn lose_screen(&mut self) {
        self.screen = Screen::default();
        self.wanted
            .retain(|entry| entry.note().urgent || !entry.was_shown());
    }

    fn post_to_next_server(&mut self, call: CallId) {
        let serials = self.screen.failed(call);
        if serials.is_empty() {
            return;
        }
        self.unanswered_in_a_row += 1;
        if self.unanswered_in_a_row >= MAX_UNANSWERED {
            self.give_up(&serials, "the desktop's notification server ends at it");
        }
        self.lose_screen();
        self.connection.search_again();
    }

    fn give_up(&mut self, serials: &[Serial], why: &str) {
        self.wanted.remove(serials);
        self.callers.answer_waiting(|awaited| match awaited {
            Awaited::Note(serial) if serials.contains(&serial) => {
                Some(Delivery::Failed(why.to_owned()))
            }
            _ => None,
        });
    }

    fn follow_click(&mut self, id: u32) {
        let Some(click) = self.screen.clicked(id) else {
            return;
        };
        if let Some(entry) = click.target.and_then(|serial| self.wanted.get(serial)) {
            let note = entry.note().clone();
            if !note.is_dialog() {
                self.wanted.remove(&[entry.serial()]);
            }
            if note.kind != NoteKind::Shortcut {
                let _ = self.state.note_visit(&note.topic);
            }
            if note.terminal.is_known() {
                self.run_errand(move || {
                    let _ = seat::go_to_after_click(&note.terminal, click.token.as_deref());
                });
            }
        }
        // The shortcut may be queued behind the notification that the user has clicked instead.
        self.wanted
            .retain(|entry| entry.note().kind != NoteKind::Shortcut);
        // Most desktops close what was clicked. Closed by us, the rest of a group goes up again.
        if let Some((bus, server)) = self.connection.ready().filter(|_| click.is_on_group) {
            bus.close(server, id);
            self.screen.closed(id);
        }
    }

    fn run_errand(&mut self, errand: impl FnOnce() + Send + 'static) {
        self.errands.retain(|errand| !errand.is_finished());
        self.errands.extend(thread::Builder::new().spawn(errand));
    }

    /// Does all that can be done now to bring the screen in step with what is wanted.
    fn converge(&mut self, now: Instant) {
        self.wanted.advance(now);
        if let Some((bus, server)) = self.connection.ready() {
            let (bus, server) = (bus.clone(), server.clone());
            self.update_screen(&bus, &server);
            for id in self.leftovers.take_ended(&server.name) {
                let (bus, server) = (bus.clone(), server.clone());
                self.run_errand(move || close_leftover(&bus, &server, id));
            }
        }
        // A caller that hears that its note is up may count on the file.
        self.save();
        self.answer_callers();
        if self.connection.is_absent() {
            self.do_without_desktop(now);
            self.save();
        }
    }

    fn update_screen(&mut self, bus: &Bus, server: &Server) {
        let banners = banners::arrange(&self.wanted, server.room());
        while let Some(step) = self.screen.next_step(&banners, server.room()) {
            match step {
                Step::Close { id } => {
                    bus.close(server, id);
                    self.screen.closed(id);
                }
                Step::Post { banner, replaces } => {
                    match post(bus, server, banner, replaces, &self.icon) {
                        Ok(call) => self.screen.sent(banner, call),
                        // The bus is lost, and its thread is about to report that.
                        Err(_) => return,
                    }
                }
            }
        }
    }

    fn answer_callers(&mut self) {
        let is_done = |awaited| match awaited {
            Awaited::Note(serial) => self.wanted.get(serial).is_none_or(|it| it.was_shown()),
            Awaited::Desktop => self.connection.ready().is_some(),
        };
        self.callers.answer_waiting(|awaited| {
            if is_done(awaited) {
                Some(Delivery::Shown)
            } else {
                self.connection.is_absent().then_some(Delivery::Nowhere)
            }
        });
    }

    /// What is urgent waits for a desktop, as at login or while the bus restarts.
    fn do_without_desktop(&mut self, now: Instant) {
        let may_return = !self.connection.has_given_up(now);
        self.wanted
            .retain(|entry| may_return && entry.note().urgent);
        self.leftovers = Leftovers::default();
        self.callers.stay_for_nobody();
        let is_due = self.connection.retry().is_some_and(|retry| retry <= now);
        if is_due && !self.wanted.is_empty() {
            self.connection.reach(now);
        }
    }

    fn save(&mut self) {
        let server = self.connection.ready().map(|(_, server)| &*server.name);
        let ids = self.screen.ids();
        let mut records = self.leftovers.records().clone();
        for entry in self.wanted.entries() {
            let note = entry.note();
            let saved = self.records.get(&note.topic);
            let saved = saved.filter(|saved| saved.event_time == note.time);
            let record = Record {
                server: server.unwrap_or_default().to_owned(),
                id: ids.get(&entry.serial()).copied(),
                is_dialog: note.is_dialog(),
                event_time: note.time,
                written: saved.map_or_else(Timestamp::now, |saved| saved.written),
            };
            records.insert(note.topic.clone(), record);
        }
        if records != self.records {
            record::save(&self.state, &records);
            self.records = records;
        }
    }
}

fn post(
    bus: &Bus,
    server: &Server,
    banner: &Banner,
    replaces: Option<u32>,
    icon: &str,
) -> Result<CallId> {
    // GNOME gives the token that raises a window only for the program that the hint names.
    let terminal = banner.terminal();
    let terminals_entry = terminal
        .filter(|_| server.is_gnome())
        .and_then(seat::needs_click);
    let notification = Notification {
        replaces,
        summary: &banner.summary(),
        body: &banner.body(),
        icon,
        desktop_entry: terminals_entry.unwrap_or(app_entry::NAME),
        action: if terminal.is_some() {
            "Go to agy"
        } else {
            "OK"
        },
        urgency: banner.urgency(),
        sound: banner.sound(),
    };
    bus.show(server, &notification)
}

fn close_leftover(bus: &Bus, server: &Server, id: u32) {
    for _ in 0..LEFTOVER_TRIES {
        if bus.close_and_wait(server, id).is_ok() {
            return;
        }
        thread::sleep(LEFTOVER_PAUSE);
    }
}

//! Keeps the desktop's screen in step with the board, and follows the user's clicks.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::banners::{self, Banner};
use super::board::{Board, Post, PostId};
use super::connection::{Connection, News, Report};
use super::entry::{Entry, Key, Serial, Stage};
use super::note::{Delivery, Note, NoteKind};
use super::record::{self, Records};
use super::server::Server;
use crate::desktop::bus::{self, CallId};
use crate::desktop::errands::Errands;
use crate::desktop::focus::seat;
use crate::state::StateDir;

/// If this many servers in a row die before they reply, our notification may be what kills them.
const MAX_UNANSWERED: u32 = 3;
/// Plasma refuses the same text again for a second.
const AFTER_TOO_SOON: Duration = Duration::from_millis(1100);
/// GNOME refuses to close another connection's notification until it has seen that one leave.
const INHERITED_TRIES: u32 = 4;
const INHERITED_PAUSE: Duration = Duration::from_millis(100);

pub struct Notifier {
    state: StateDir,
    connection: Connection,
    board: Board,
    /// As the file has them.
    saved: Records,
    /// It comes just before a click on the notification with this id.
    token: Option<(u32, String)>,
    unanswered_in_a_row: u32,
    errands: Errands,
}

impl Notifier {
    pub fn new(state: StateDir, errands: Errands) -> Self {
        let saved = record::load(&state);
        Self {
            state,
            connection: Connection::new(bus::find(&[])),
            board: Board::inherit(saved.clone(), Instant::now()),
            saved,
            token: None,
            unanswered_in_a_row: 0,
            errands,
        }
    }

    /// What an earlier helper left up is no work until it must be closed.
    pub fn has_work(&self) -> bool {
        let board = &self.board;
        board.entries.values().any(|entry| !entry.is_inherited())
            || board.posts.values().any(|post| board.has_ended(post))
    }

    pub fn lacks_desktop(&self) -> bool {
        self.connection.is_absent()
    }

    /// Looks for the desktop on the caller's bus. Another address means that the user has logged in anew.
    pub fn reach(&mut self, address: Option<String>, now: Instant) {
        if let Some(address) = address.filter(|address| !self.connection.is_at(address)) {
            if let Some(server) = self.connection.server() {
                for post in self.board.posts.values() {
                    if let PostId::Up(id) = post.id {
                        server.close(id);
                    }
                }
                self.board.lose_server();
            }
            self.connection.move_to(address);
        }
        self.connection.reach(now);
    }

    pub fn add(&mut self, note: Note, now: Instant) -> Serial {
        self.board.add(note, now)
    }

    pub fn take_down(&mut self, is_ended: impl Fn(&Note) -> bool, now: Instant) {
        self.board.retain(|entry| !is_ended(&entry.note));
        if !self.board.posts.is_empty() {
            self.connection.reach(now);
        }
    }

    pub fn has(&self, serial: Serial) -> bool {
        self.board.entries.contains_key(&serial)
    }

    /// `None` while it is on its way.
    pub fn delivery(&self, serial: Serial) -> Option<Delivery> {
        match self.board.entries.get(&serial).map(|entry| &entry.stage) {
            None | Some(Stage::Shown) => Some(Delivery::Shown),
            Some(Stage::Refused(why)) => Some(Delivery::Failed(why.clone())),
            Some(_) => self.lacks_desktop().then_some(Delivery::Nowhere),
        }
    }

    /// When to call [`Self::converge`], if nothing happens before.
    pub fn deadline(&self) -> Option<Instant> {
        let retry = self.connection.retry().filter(|_| self.has_work());
        self.board.deadline().into_iter().chain(retry).min()
    }

    /// Give what arrives here to [`Self::hear`], and `None` when it disconnects.
    pub fn reports(&self) -> Receiver<Report> {
        self.connection.reports()
    }

    pub fn hear(&mut self, report: Option<Report>, now: Instant) {
        match self.connection.hear(report, now) {
            None => {}
            Some(News::ServerLost) => self.board.lose_server(),
            Some(News::Shown { call, id }) => {
                if let Some(post) = self.board.post_mut(PostId::Sent(call)) {
                    post.id = PostId::Up(id);
                    let serials = post.serials.clone();
                    self.board.set_stage(&serials, &Stage::Shown);
                    self.unanswered_in_a_row = 0;
                }
            }
            Some(News::Refused { call, why }) => {
                let why = format!("the desktop refuses it: {why}");
                self.note_failed(call, &Stage::Refused(why));
            }
            Some(News::TooSoon { call }) => {
                self.note_failed(call, &Stage::NotBefore(now + AFTER_TOO_SOON));
            }
            Some(News::Unanswered { call }) => self.try_next_server(call),
            Some(News::Token { id, token }) => self.token = Some((id, token)),
            Some(News::Clicked { id }) => self.follow_click(id),
            Some(News::Closed { id, by_user }) => self.note_closed(id, by_user),
        }
    }

    /// Does all that can be done now to bring the screen in step with the board.
    pub fn converge(&mut self, now: Instant) {
        self.board.advance(now);
        if self.has_work() && self.connection.retry().is_some_and(|retry| retry <= now) {
            self.connection.reach(now);
        }
        if let Some(server) = self.connection.server() {
            if self.board.server != server.name {
                self.board.lose_server();
                self.board.server = server.name.clone();
            }
            close_inherited(&mut self.board, server, &self.errands);
            update_screen(&mut self.board, server);
        }
        // A caller that hears that its note is up may count on the file.
        self.save();
    }

    /// What must last waits for a desktop, as at login or while the bus restarts.
    pub fn drop_undeliverable(&mut self, now: Instant) {
        self.board
            .retain(|entry| !matches!(entry.stage, Stage::Refused(_)));
        if self.lacks_desktop() {
            let may_return = !self.connection.has_given_up(now);
            self.board.posts.clear();
            self.board
                .retain(|entry| may_return && entry.note.is_lasting);
        }
        self.save();
    }

    fn save(&mut self) {
        let records = self.board.records();
        if records != self.saved {
            record::save(&self.state, &records);
            self.saved = records;
        }
    }

    fn note_failed(&mut self, call: CallId, next: &Stage) {
        let serials = self.board.remove_post(PostId::Sent(call));
        self.board.set_stage(&serials, next);
    }

    fn try_next_server(&mut self, call: CallId) {
        if self.board.post_mut(PostId::Sent(call)).is_none() {
            return;
        }
        self.unanswered_in_a_row += 1;
        if self.unanswered_in_a_row >= MAX_UNANSWERED {
            let why = "the desktop's notification server ends at it";
            self.note_failed(call, &Stage::Refused(why.to_owned()));
        }
        self.board.lose_server();
        self.connection.search();
    }

    /// GNOME keeps all notifications with one desktop entry together, and drops ours to make room
    /// for another program's, such as the terminal's own. What must last then goes up again.
    /// Elsewhere only the user's own settings close it, and those are respected.
    fn note_closed(&mut self, id: u32, by_user: bool) {
        let is_accident = !by_user && self.connection.server().is_some_and(Server::is_gnome);
        let closed = self.board.remove_post(PostId::Up(id));
        self.board.retain(|entry| {
            !closed.contains(&entry.serial) || (is_accident && entry.note.is_lasting)
        });
    }

    /// A click is for the first note that has a terminal to go to, or else for the first.
    fn follow_click(&mut self, id: u32) {
        let Some(post) = self.board.post_mut(PostId::Up(id)) else {
            return;
        };
        let serials = post.serials.clone();
        let members = serials.iter().filter_map(|it| self.board.entries.get(it));
        let target = members.min_by_key(|entry| !entry.note.terminal.is_known());
        let Some(Entry { note, key, .. }) = target else {
            return;
        };
        let (note, key) = (note.clone(), key.clone());
        let is_dealt_with = |entry: &Entry| match key {
            Key::Runs(_) => entry.key == key,
            _ => entry.note.topic == note.topic,
        };
        let visited = self.board.entries.values().filter(|it| is_dealt_with(it));
        for entry in visited.filter(|entry| entry.note.kind != NoteKind::Shortcut) {
            let _ = self.state.note_visit(&entry.note.topic);
        }
        self.board
            .retain(|entry| entry.note.is_dialog() || !is_dealt_with(entry));
        // The shortcut may be queued behind the notification that the user has clicked instead.
        self.board
            .retain(|entry| entry.note.kind != NoteKind::Shortcut);
        // Most desktops close what was clicked. Closed by us, the rest of a group goes up again.
        if let Some(server) = self.connection.server().filter(|_| serials.len() > 1) {
            server.close(id);
            self.board.remove_post(PostId::Up(id));
        }
        let token = self.token.take().filter(|(its, _)| *its == id);
        if note.terminal.is_known() {
            self.errands.spawn(move || {
                let token = token.as_ref().map(|(_, token)| token.as_str());
                let _ = seat::go_to_after_click(&note.terminal, token);
            });
        }
    }
}

fn close_inherited(board: &mut Board, server: &Server, errands: &Errands) {
    let ended = board.posts.iter().filter_map(|(key, post)| match key {
        Key::Inherited(id) if board.has_ended(post) => Some(*id),
        _ => None,
    });
    for id in Vec::from_iter(ended) {
        board.remove_post(PostId::Up(id));
        let server = server.clone();
        errands.spawn(move || {
            for _ in 0..INHERITED_TRIES {
                if server.close_and_wait(id).is_ok() {
                    return;
                }
                thread::sleep(INHERITED_PAUSE);
            }
        });
    }
}

fn update_screen(board: &mut Board, server: &Server) {
    let Board { entries, posts, .. } = board;
    let wanted = entries.values();
    let wanted = wanted.filter(|entry| entry.belongs_on_screen() && !entry.is_inherited());
    let banners = banners::arrange(wanted, server.room());
    let is_inherited = |key: &Key| matches!(key, Key::Inherited(_));

    // What is too much goes first, to make room.
    posts.retain(|key, post| {
        let banner = banners.iter().find(|banner| banner.key == *key);
        let stays = is_inherited(key) || banner.is_some_and(|it| can_become(post, it, server));
        match post.id {
            PostId::Up(id) if !stays => server.close(id),
            _ => return true,
        }
        false
    });
    for banner in &banners {
        let serials = banner.serials();
        let has_room = || posts.keys().filter(|key| !is_inherited(key)).count() < server.room();
        let replaces = match posts.get(&banner.key) {
            None if has_room() => None,
            Some(Post {
                id: PostId::Up(id),
                serials: shown,
                ..
            }) if *shown != serials => Some(*id),
            _ => continue,
        };
        posts.remove(&banner.key);
        let text = unlike_others(banner.text(), |text| {
            posts.values().any(|post| post.text == *text)
        });
        // If this fails the bus is lost, and its thread is about to report that.
        if let Ok(call) = server.show(banner, &text, replaces) {
            let post = Post {
                serials,
                text,
                id: PostId::Sent(call),
            };
            posts.insert(banner.key.clone(), post);
        }
    }
}

/// Whether a post can be changed in place. News is posted anew, to be noticed, but one more run
/// only changes the count. Plasma would keep that hidden if the post has expired.
fn can_become(post: &Post, banner: &Banner, server: &Server) -> bool {
    let only_counts = matches!(banner.key, Key::Runs(_)) && !server.is_plasma();
    only_counts || !banner.has_news() || post.serials == banner.serials()
}

/// dunst merges two notifications with the same text, and closes the first. So the second gets a number.
fn unlike_others(
    (summary, body): (String, String),
    is_taken: impl Fn(&(String, String)) -> bool,
) -> (String, String) {
    let mut text = (summary.clone(), body);
    let mut number = 1;
    while is_taken(&text) {
        number += 1;
        text.0 = format!("{summary} ({number})");
    }
    text
}

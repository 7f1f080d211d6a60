//! The helper process: answers the daemon's requests until the daemon hangs up.

use std::io;

use super::protocol::{self, Finding, Reply, Request};
use super::seat;
use crate::model::Focus;

pub fn serve() {
    for request in protocol::read(io::stdin()) {
        if let Request::Ask { number, terminal } = request {
            let finding = match seat::focus(&terminal) {
                Focus::Unknown => Finding::NotLooking,
                Focus::Likely => Finding::LikelyLooking,
                Focus::Certain => Finding::Looking,
            };
            let _ = protocol::write(io::stdout(), &Reply { number, finding });
        }
    }
}

//! Reads the user's newest conversations as the daemon would, and counts what it finds. That is the
//! only check of agy-hookd against a real agy.

use std::collections::BTreeMap;

use super::finding::Finding::{Fail, Ok as Fine, Warn};
use super::finding::{Finding, Findings, REPORT_IT};
use crate::agy::{Layout, checkup};
use crate::model::{Event, Kind, Reason};
use crate::sqlite;
use crate::text::count;

const SEND_A_TRACE: &str = "agy may have changed its files. Run `agy-hookd watch --trace FILE` during one turn, and report FILE with this output";

pub fn conversations(layout: &Layout) -> Findings {
    let (mut events, mut faults) = (Vec::new(), Vec::new());
    let reads = checkup::newest_conversations(layout);
    let tried = reads.len();
    for read in reads {
        match read {
            Ok(found) => events.extend(found),
            Err(fault) => faults.push(fault),
        }
    }
    let mut findings = vec![("stores", stores(tried, &faults))];
    if faults.len() < tried {
        // A turn whose end we do not recognise at all is not found.
        let usual_turns = (tried - faults.len()) / 2;
        findings.push((
            "turns",
            reasons(&events, Kind::TurnEnd, "turn", usual_turns),
        ));
        findings.push(("dialogs", reasons(&events, Kind::Answered, "dialog", 0)));
    }
    findings
}

fn stores(tried: usize, faults: &[sqlite::Error]) -> Finding {
    match faults.first() {
        None if tried == 0 => Warn(
            "none yet. Without them dialogs go unseen, and reasons are unknown. Send agy a prompt"
                .to_owned(),
        ),
        None => Fine(format!("the newest {tried} can be read")),
        Some(why) => {
            let words = format!(
                "{} of the newest {tried} cannot be read: {why}. {REPORT_IT}",
                faults.len()
            );
            if faults.len() == tried {
                Fail(words)
            } else {
                Warn(words)
            }
        }
    }
}

/// How many events of a kind have each reason. Fewer than `least` are suspicious.
fn reasons(events: &[Event], kind: Kind, noun: &str, least: usize) -> Finding {
    let of_kind = Vec::from_iter(events.iter().filter(|event| event.kind == kind));
    let mut counts = BTreeMap::new();
    for reason in of_kind.iter().filter_map(|event| event.reason) {
        *counts.entry(reason.to_string()).or_insert(0) += 1;
    }
    let mut words = format!("{} in them", count(of_kind.len(), noun));
    if !counts.is_empty() {
        let each = counts
            .iter()
            .map(|(reason, count)| format!("{count} {reason}"));
        words += &format!(": {}", Vec::from_iter(each).join(", "));
    }

    let unknown = of_kind
        .iter()
        .filter(|it| it.reason == Some(Reason::Unknown));
    if unknown.count() * 10 > of_kind.len() || of_kind.len() < least {
        Warn(format!("{words}. {SEND_A_TRACE}"))
    } else {
        Fine(words)
    }
}

//! How the time to catch up grows with the gap.

use std::fs;
use std::time::Instant;

use agy_hookd::agy::fake::{Ending, Script, Write};
use anyhow::{Context, Result};

use crate::binary::Binary;
use crate::reactors::Stamps;
use crate::rig::Home;
use crate::session::Session;

pub fn measure() -> Result<()> {
    println!("\n| From the start to the last hook | a tenth as many, s | all, s | ratio |");
    println!("| --- | --- | --- | --- |");
    for (title, conversations, turns) in [
        ("2,000 conversations with a turn each", [200, 2000], [1, 1]),
        (
            "16,000 late runs in one conversation",
            [1, 1],
            [1600, 16_000],
        ),
    ] {
        let tenth = seconds_to_catch_up(conversations[0], turns[0])?;
        let all = seconds_to_catch_up(conversations[1], turns[1])?;
        println!("| {title} | {tenth:.2} | {all:.2} | {:.1} |", all / tenth);
    }
    Ok(())
}

fn seconds_to_catch_up(conversations: usize, turns: usize) -> Result<f64> {
    let mut home = Home::new(10_000)?;
    let _session = Session::start(&mut home)?;
    let mut stamps = Stamps::new(&home)?;
    let (program, fifo) = (home.path("stamp"), home.path("stamps"));
    let hook = format!("[[hook]]\non = 'turn_end'\nlate = true\nrun = [{program:?}, {fifo:?}]\n");
    // The gap begins once a daemon has seen a turn, and so has saved how far it has read.
    let mut agy = home.agy()?;
    let daemon = Binary::ours().service(&home, &hook)?;
    agy.play(Script::new("first").turn(Ending::Reply))?;
    stamps.next(5000)?.context("the hook did not run")?;
    drop(daemon);

    for nth in 0..conversations {
        let mut c = Script::new(&format!("gap-{nth}"));
        fs::write(home.data.join(format!("presence/{}.lock", c.id)), "")?;
        for batch in Vec::from_iter(0..turns).chunks(100) {
            let writes = batch.iter().flat_map(|_| c.turn(Ending::Reply)).collect();
            agy.play([c.in_one_commit(writes), c.idle()])?;
        }
        agy.play([Write::CloseDatabases])?;
    }
    stamps.settle(100)?;
    let start = Instant::now();
    let _daemon = Binary::ours().service(&home, &hook)?;
    for _ in 0..conversations * turns {
        stamps.next(20_000)?.context("a hook did not run")?;
    }
    Ok(start.elapsed().as_secs_f64())
}

//! Plays random workflows through the real scheduler on a virtual clock, with failures, commands, killed supervisors,
//! power cuts, and a crash of the owner possible between any two things that it does.
//!
//! `SEEDS=200..201 cargo test -p sousa-scheduler --test simulation promises` plays one seed again.

mod disk;
mod machine;
mod rules;
mod workflows;
mod world;

use std::collections::BTreeMap;

use world::{Sabotage, World};

#[test]
fn the_promises_hold() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..10000".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds: std::ops::Range<u64> = first.parse().unwrap()..end.parse().unwrap();
    let mut seen = BTreeMap::new();
    for seed in seeds.clone() {
        let mut world = World::new(seed, None);
        let played = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.play()));
        if let Err(broken) = played.unwrap_or(Err("the scheduler panicked".into())) {
            panic!("seed {seed}: {broken}\n{}", world.story());
        }
        world.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_insert(0) += count);
    }
    println!("{seen:#?}");

    // A simulation in which nothing happens would pass too.
    for what in [
        "crash before commit",
        "crash between effects",
        "power cut",
        "supervisor killed",
        "found running",
        "found ended",
        "attempt lost",
        "attempt timed_out",
        "attempt stopped",
        "job retrying",
        "job skipped",
        "job blocked",
        "run paused",
        "run stopped",
        "run failed",
        "rerun",
        "remedy",
        "output read",
    ] {
        assert!(seen.get(what).copied().unwrap_or(0) >= seeds.clone().count() / 50, "too little of: {what}");
    }
}

#[test]
fn each_broken_rule_is_noticed() {
    for (sabotage, complaint) in [
        (Sabotage::ActBeforeCommit, "before it was stored"),
        (Sabotage::LoseACommit, "was acknowledged"),
        (Sabotage::IgnoreTheSpool, "started twice"),
        (Sabotage::TrustTheSpoolAfterARestart, "started twice"),
        (Sabotage::ForgetBeforeCommit, "started twice"),
        (Sabotage::LeaveOrphans, "still runs"),
        (Sabotage::ReportStoppedAtOnce, "still runs"),
        (Sabotage::CallSilenceDeath, "lost for no reason"),
    ] {
        // A sabotaged world may also fall apart in some other way first.
        let play = |seed| std::panic::catch_unwind(|| World::new(seed, Some(sabotage)).play());
        let is_noticed = |seed| matches!(play(seed), Ok(Err(broken)) if broken.contains(complaint));
        assert!((0..2000).any(is_noticed), "{sabotage:?} went unnoticed");
    }
}

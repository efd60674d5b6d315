//! Whether one front end keeps up with 10,000 ranks on 256 hosts: `cargo bench -p whyslow-cluster --bench front_end`.
//!
//! This is a simulation. The ranks and their collectors' measuring are made up, in a second process. The folding, the
//! protocol, TLS over loopback, the merging and the search are real. One rank is slow.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use whyslow_cluster::wire::{Connection, Event, Listener, Order, Terms, Ticket};
use whyslow_cluster::{FRONT_END_UNITS, Folder, HOST_UNITS, Merger};
use whyslow_consultant::{Consultant, Input, Settings, View};
use whyslow_hypotheses::Catalogue;
use whyslow_metrics::Capabilities;
use whyslow_simulator::Lockstep;

const RANKS: u32 = 10_000;
const HOSTS: u32 = 256;
const SLOW_RANK: u32 = 7_321;
const JOB: Duration = Duration::from_secs(15);
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_BYTES: f64 = 1e9;

fn main() -> Result<()> {
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [flag, ticket] if flag == "--hosts" => simulate_hosts(Path::new(ticket)),
        // `cargo test --all-targets` runs benchmarks too, without this.
        words if words.iter().any(|word| word == "--bench") => measure_front_end(),
        _ => Ok(()),
    }
}

fn measure_front_end() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("agents");
    let (listener, ticket) = Listener::open(Some(Ipv4Addr::LOCALHOST.into()), Terms::default(), Instant::now())?;
    let _published = ticket.publish(&path)?;
    let mut hosts = Command::new(env::current_exe()?).arg("--hosts").arg(&path).spawn()?;
    let outcome = search(&listener);
    drop(listener);
    let status = hosts.wait()?;
    let (view, found_at_s) = outcome?;
    ensure!(status.success(), "the simulated hosts failed");

    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let cores = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6 / view.summary.elapsed_s;
    let bytes = usage.max_rss() as f64 * 1024.0;
    let ranks = view.summary.ranks.map_or(0, |ranks| ranks.count);
    println!("A simulation: {ranks} ranks on {HOSTS} hosts, for {:.1} s", view.summary.elapsed_s);
    println!("front end's processor time  {cores:.3} s for each second of the job");
    println!("front end's peak memory     {:.0} MB", bytes / 1e6);
    let found = found_at_s.map_or("not found".to_owned(), |at_s| format!("blamed after {at_s:.1} s"));
    println!("slow rank {SLOW_RANK}              {found}");
    ensure!(ranks == RANKS && blames_slow_rank(&view), "the verdict is wrong");
    ensure!(cores < 1.0 && bytes < MOST_BYTES, "the front end costs too much");
    Ok(())
}

/// Gives the last view, and when the slow rank was first blamed.
fn search(listener: &Listener) -> Result<(View, Option<f64>)> {
    let settings = Settings { budget: 0.02, threshold: 0.1 };
    let mut consultant = Consultant::new(settings, Catalogue::built_in(), Capabilities::default());
    let (mut merger, mut folder) = (Merger::default(), Folder::new(FRONT_END_UNITS, 0));
    // The job's own clock, since one process that plays every host may fall behind the real one.
    let mut now = Duration::ZERO;
    let (mut view_due, mut found_at_s, mut hosts_left) = (Duration::ZERO, None, HOSTS);
    while hosts_left > 0 {
        while let Some(request) = consultant.poll_command() {
            listener.request(request);
        }
        match listener.events().recv_timeout(PATIENCE)? {
            Event::Joined { host, name, .. } => merger.name_host(host, &name),
            Event::Batch(host, batch) => {
                now = now.max(batch.end);
                merger.add(host, batch);
            }
            Event::Left { host, is_lost } => {
                ensure!(!is_lost, "host {} was lost", host.0);
                merger.host_ended(host);
                hosts_left -= 1;
            }
            _ => {}
        }
        while let Some(batch) = merger.poll(now) {
            let end = batch.end;
            consultant.handle(Input::Batch(folder.fold(batch)));
            // As often as a live display would.
            if end >= view_due {
                view_due = end + Duration::from_millis(250);
                found_at_s = found_at_s.or(blames_slow_rank(&consultant.view()).then_some(end.as_secs_f64()));
            }
        }
    }
    consultant.handle(Input::Finished);
    Ok((consultant.view(), found_at_s))
}

fn blames_slow_rank(view: &View) -> bool {
    let mut causes = view.findings.iter().filter_map(|finding| Some(&finding.cause.as_ref()?.place));
    causes.any(|cause| cause.ranks.sole() == Some(SLOW_RANK) && cause.function.as_deref() == Some("extra"))
}

fn simulate_hosts(ticket: &Path) -> Result<()> {
    let ticket = Ticket::read(ticket)?;
    let load = |rank| if rank == SLOW_RANK { 1.0 } else { Lockstep::USUAL_LOAD };
    let mut hosts = Vec::<(Connection, Lockstep, Folder)>::new();
    for host in 0..HOSTS {
        let ranks = Lockstep::new(host * RANKS / HOSTS..(host + 1) * RANKS / HOSTS, load);
        let connection = Connection::open(&ticket, &format!("node{host}"), PATIENCE)?;
        hosts.push((connection, ranks, Folder::new(HOST_UNITS, host.into())));
    }
    let (start, mut now) = (Instant::now(), Duration::ZERO);
    while now < JOB {
        // Real hosts get a request at nearly the same time, but these are played one after another.
        let mut latest = None;
        for (connection, ..) in &mut hosts {
            latest = connection.receive()?.into_iter().rfind(|order| matches!(order, Order::Request(_))).or(latest);
        }
        if let Some(Order::Request(request)) = latest {
            hosts.iter_mut().for_each(|(_, ranks, _)| ranks.request(request.clone()));
        }
        now = hosts[0].1.next_end();
        thread::sleep(now.saturating_sub(start.elapsed()));
        for (connection, ranks, folder) in &mut hosts {
            connection.send(&folder.fold(ranks.next_batch()))?;
        }
    }
    hosts.into_iter().try_for_each(|(connection, ..)| Ok(connection.close(PATIENCE)?))
}

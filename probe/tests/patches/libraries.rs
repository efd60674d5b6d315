//! Every function of a real library probed at once, under a real workload.

use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use whyslow_patch::{Place, Plan};

use crate::job::Job;
use crate::probes::{Probes, counting, timing};

const QUERIES: &str = "
    create table t(id integer primary key, name text, score real, doc);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)
    insert into t select i, printf('name %x', i * 7919 % 1000), i * 0.37, json_object('k', i % 13) from n;
    create index by_name on t(name);
    create virtual table words using fts5(name);
    create trigger copies after update on t begin insert into words values (new.name); end;
    begin; update t set score = -score where id % 3 = 0; delete from t where name like '%ff'; commit;
    select doc ->> 'k', count(*), round(avg(score), 3), max(name) from t group by 1 order by 3;
    select id, rank() over (partition by name order by score) from t order by name, id limit 50;
    select count(*) from t a join t b using (name) where a.id < b.id;
    select count(*), date('2000-01-31', '+1 month') from words where words match 'a*';
    alter table t rename column score to mark; analyze; vacuum; pragma integrity_check;
";

/// The library's path, once the job has loaded it and is reading its input.
fn await_input(job: &Job, library: &str) -> PathBuf {
    let read = |name| fs::read_to_string(format!("/proc/{}/{name}", job.child.id())).unwrap();
    let start = Instant::now();
    loop {
        let maps = read("maps");
        let path = maps.split_whitespace().find(|word| word.contains(library));
        if let Some(path) = path.filter(|_| read("stat").contains(") S ")) {
            return path.into();
        }
        assert!(start.elapsed() < Duration::from_secs(60), "it never waited for input");
        thread::sleep(Duration::from_millis(5));
    }
}

fn filter(mut job: Job, input: &[u8]) -> Vec<u8> {
    let (mut pipe, mut output) = (job.child.stdin.take().unwrap(), Vec::new());
    thread::scope(|scope| {
        scope.spawn(move || pipe.write_all(input));
        job.output.read_to_end(&mut output).unwrap();
    });
    let status = job.child.wait().unwrap();
    assert!(status.success(), "{status}");
    output
}

/// Times every function that can be patched, and counts at its loops and calls too where they all can be.
fn check(line: &[&str], library: &str, input: &[u8], fewest_called: usize) -> Vec<u8> {
    let spawn = || Job::spawn(Command::new(line[0]).args(&line[1..]));
    let job = spawn();
    let mut probes = Probes::of(&await_input(&job, library));
    let mut entries = Vec::new();
    for routine in probes.program.functions().to_vec() {
        let Ok(flow) = probes.program.flow(&routine) else { continue };
        let calls = flow.calls.iter().map(|call| Place::CallSite(call.address));
        let inner = calls.chain(flow.loops.iter().map(|each| Place::LoopHead(each.head)));
        let all: Vec<_> =
            [(Place::Entry, timing())].into_iter().chain(inner.map(|place| (place, counting()))).collect();
        let Some(wanted) =
            [&all[..], &all[..1]].into_iter().find(|wanted| Plan::new(&probes.program, &routine, wanted).is_ok())
        else {
            continue;
        };
        let ids: Vec<_> =
            wanted.iter().map(|(place, action)| probes.add_to(routine.range.start, *place, action.clone())).collect();
        entries.push(ids[0]);
    }
    probes.insert(&job);
    let output = filter(job, input);
    assert!(output == filter(spawn(), input), "the output changed");

    let totals: Vec<_> = entries.iter().map(|id| (probes.hits(*id), probes.timed_calls(*id))).collect();
    let called = totals.iter().filter(|(hits, _)| *hits > 0).count();
    let (hits, timed) = totals.iter().fold((0, 0), |sums, each| (sums.0 + each.0, sums.1 + each.1));
    println!("{library}: {} functions probed, {called} called, {hits} calls, {timed} timed", entries.len());
    assert!(called >= fewest_called && timed > hits / 2 && totals.iter().all(|(hits, timed)| timed <= hits));
    output
}

#[test]
fn sqlite_gives_the_same_answers() {
    assert!(check(&["sqlite3", "-bail"], "libsqlite3.so", QUERIES.as_bytes(), 500).ends_with(b"ok\n"));
}

#[test]
fn xz_gives_the_same_bytes() {
    let text: String = (0..30_000_u64).map(|n| format!("{} {}\n", n * n % 9973, n % 17)).collect();
    let packed = check(&["xz", "--threads=3", "--block-size=50000"], "liblzma.so", text.as_bytes(), 40);
    assert!(check(&["xz", "--decompress"], "liblzma.so", &packed, 30) == text.as_bytes());
}

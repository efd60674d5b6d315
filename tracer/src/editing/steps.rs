//! The helper's end of a line. A thread of its own traces each held process, and does the work that is sent to it.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::crew::{self, Crew};
use super::forks::Census;
use super::orders::{Answer, Order, Reply};
use super::{Fault, Line, Marker, Patch, exec, mapping, open_memory, rewrite};
use crate::step::Stop;
use crate::task::Birth;
use crate::{service, task};

const LONGEST_HOLD: Duration = Duration::from_secs(5);
const ATTEMPTS: u32 = 8;

type Work = Box<dyn FnOnce(&mut Crew) + Send>;
/// Every patch that each function has had.
type Versions = HashMap<u64, Vec<Patch>>;

/// The process runs on when this is dropped.
struct Hold(Sender<Work>, Receiver<Result<Pid, Fault>>);

impl Hold {
    fn start(take: impl FnOnce(&mut Crew) -> Result<Pid, Fault> + Send + 'static, pid: Pid) -> Self {
        let ((sender, works), (tell, news)) = (mpsc::channel::<Work>(), mpsc::channel());
        service::in_background(move || {
            let (_step, mut crew) = (service::STEPS.read(), Crew::default());
            let taken = take(&mut crew);
            let is_held = taken.is_ok();
            let _ = tell.send(taken);
            let deadline = Instant::now() + LONGEST_HOLD;
            while is_held && let Ok(work) = works.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                work(&mut crew);
            }
            super::checkpoint();
            let transfers = crew.release();
            drop((tell, works));
            crew::see_off(pid, transfers);
        });
        Self(sender, news)
    }

    fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Crew) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (tell, result) = mpsc::channel();
        let _ = self.0.send(Box::new(move |crew| _ = tell.send(work(crew))));
        receive(&result)
    }

    fn end(self) {
        drop(self.0);
        let _ = self.1.recv();
    }
}

fn receive<T>(from: &Receiver<Result<T, Fault>>) -> Result<T, Fault> {
    loop {
        match from.recv_timeout(Duration::from_millis(10)) {
            Err(RecvTimeoutError::Timeout) => crew::collect_the_dead(),
            received => return received.unwrap_or(Err(Fault::Busy)),
        }
    }
}

#[derive(Default)]
struct Session {
    patches: HashMap<Marker, Versions>,
    origins: HashMap<Marker, Birth>,
    census: Census,
    caught: HashMap<u32, Hold>,
    held: HashMap<u32, Hold>,
    pause: Duration,
}

pub(crate) fn serve(line: &Line) {
    let mut session = Session::default();
    while let Some((order, _)) = line.receive() {
        let mut file = None;
        let reply = Reply { answer: session.obey(order, &mut file), pause: std::mem::take(&mut session.pause) };
        line.send(&reply, file.as_ref().map(File::as_fd));
    }
    session.held.drain().for_each(|(_, hold)| hold.end());
    for marker in Vec::from_iter(session.patches.keys().copied()) {
        let _ = session.withdraw(marker, None);
    }
}

impl Session {
    fn obey(&mut self, order: Order, file: &mut Option<File>) -> Result<Answer, Fault> {
        match order {
            Order::Map { pid, regions } => {
                super::check_safety(pid)?;
                let (addresses, shared) = self.while_held(pid, move |crew| {
                    let held = crew.held.iter_mut().min_by_key(|held| held.stop != Stop::Interrupt);
                    mapping::map(held.ok_or(Fault::Gone)?, &regions)
                })?;
                *file = Some(shared);
                return Ok(Answer::Mapped(addresses));
            }
            Order::Insert { pid, marker, writes, patches } => {
                let memory = open_memory(pid)?;
                let markers = Marker::all_in(pid);
                markers.contains(&marker).then_some(()).ok_or(Fault::Gone)?;
                writes.iter().try_for_each(|(address, bytes)| memory.write_all_at(bytes, *address))?;
                self.origins.extend(task::birth(Pid::from_raw(pid.cast_signed())).map(|birth| (marker, birth)));
                let changes = patches.into_iter().map(|patch| {
                    let versions = self.patches.entry(marker).or_default().entry(patch.function).or_default();
                    versions.extend((!versions.contains(&patch)).then(|| patch.clone()));
                    let possible = markers.iter().filter_map(|marker| self.patches.get(marker)?.get(&patch.function));
                    (possible.flatten().cloned().collect(), Some(patch))
                });
                let changes = changes.collect();
                return self.rewrite(pid, &memory, changes).map(Answer::Inserted);
            }
            Order::Withdraw { marker, functions } => self.withdraw(marker, functions)?,
            Order::CatchExec { tid, is_persistent } => {
                let ((tell, seized), thread) = (mpsc::channel(), Pid::from_raw(tid.cast_signed()));
                let hold = Hold::start(move |crew| exec::follow(thread, is_persistent, &tell, crew), thread);
                receive(&seized)?;
                self.caught.insert(tid, hold);
            }
            Order::AwaitExec { tid, patience } => {
                let held = self.caught.remove(&tid).and_then(|hold| {
                    let pid = hold.1.recv_timeout(patience).ok()?.ok()?.as_raw().cast_unsigned();
                    self.held.insert(pid, hold);
                    Some(pid)
                });
                return Ok(Answer::Held(held));
            }
            Order::Release { pid } => self.held.remove(&pid).into_iter().for_each(Hold::end),
        }
        Ok(Answer::Done)
    }

    fn while_held<T: Send + 'static>(
        &mut self,
        pid: u32,
        work: impl FnOnce(&mut Crew) -> Result<T, Fault> + Send + Clone + 'static,
    ) -> Result<T, Fault> {
        let mut outcome = self.held.get(&pid).map_or(Err(Fault::Busy), |hold| hold.run(work.clone()));
        let pid = Pid::from_raw(pid.cast_signed());
        for attempt in 0..ATTEMPTS {
            // A thread that is just being let go, or is exiting, refuses like a forbidden one.
            if !matches!((&outcome, attempt), (Err(Fault::Busy), _) | (Err(Fault::Denied), ..3)) {
                break;
            }
            thread::sleep(Duration::from_millis(attempt.into()));
            let patience = Duration::from_millis(25) * (attempt + 1);
            if attempt > 0 && !crew::await_earlier_steps(pid, patience) {
                continue;
            }
            let start = Instant::now();
            let hold = Hold::start(move |crew| crew.hold(pid, patience).map(|()| pid), pid);
            outcome = receive(&hold.1).and_then(|_| hold.run(work.clone()));
            hold.end();
            self.pause = self.pause.max(start.elapsed());
        }
        outcome
    }

    fn rewrite(
        &mut self,
        pid: u32,
        memory: &File,
        changes: Vec<(Vec<Patch>, Option<Patch>)>,
    ) -> Result<Vec<Result<(), Fault>>, Fault> {
        let mut outcomes = vec![Err(Fault::Busy); changes.len()];
        let shared = std::sync::Arc::new((memory.try_clone()?, changes));
        for attempt in 0..ATTEMPTS {
            let (shared, mut next) = (shared.clone(), outcomes.clone());
            let tried = self.while_held(pid, move |crew| {
                let (memory, changes) = &*shared;
                let mut positions = rewrite::positions(crew, memory)?;
                for ((versions, new), outcome) in changes.iter().zip(&mut next).filter(|it| *it.1 == Err(Fault::Busy)) {
                    *outcome = rewrite::replace(memory, &mut positions, versions, new.as_ref());
                }
                Ok(next)
            });
            outcomes = if attempt == 0 { tried? } else { tried.unwrap_or(outcomes) };
            if !outcomes.contains(&Err(Fault::Busy)) {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        Ok(outcomes)
    }

    /// A process may fork just before it is restored, so this looks again until it finds nothing.
    fn withdraw(&mut self, marker: Marker, functions: Option<Vec<u64>>) -> Result<(), Fault> {
        let known = self.patches.get(&marker).into_iter().flatten();
        let wanted = known.filter(|(function, _)| functions.as_ref().is_none_or(|it| it.contains(function)));
        let changes: Vec<_> = wanted.map(|(_, versions)| (versions.clone(), None)).collect();
        let origin = self.origins.get(&marker).copied();
        let (mut outcome, mut seen) = (Ok(()), std::collections::HashSet::new());
        for _ in 0..ATTEMPTS {
            let mut is_clean = true;
            let pids = self.census.likely_forks(origin).into_iter().filter(|&pid| seen.insert(pid));
            // The memory of a process that is none of the job's is never opened.
            for pid in pids.map(|pid| pid.as_raw().cast_unsigned()).filter(|&pid| marker.is_in(pid)) {
                let Ok(memory) = open_memory(pid) else { continue };
                if changes.iter().any(|it| rewrite::present(&memory, &it.0).is_some()) {
                    is_clean = false;
                    let restored =
                        self.rewrite(pid, &memory, changes.clone()).and_then(|all| all.into_iter().collect());
                    outcome = outcome.and(if restored == Err(Fault::Gone) { Ok(()) } else { restored });
                }
            }
            if is_clean {
                break;
            }
        }
        if functions.is_none() && outcome.is_ok() {
            self.patches.remove(&marker);
            self.origins.remove(&marker);
        }
        outcome
    }
}

//! A terminal that a program really runs in, and whose screen can be read. The benchmark and the picture use it too.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{FlowArg, Termios, tcflow, tcgetattr};
use nix::unistd::{Pid, getsid};

const DEADLINE: Duration = Duration::from_secs(60);

/// Output is taken in only while the screen is looked at. Dropping it kills every process of its session.
pub(crate) struct Pty {
    /// None after a hang-up.
    master: Option<PtyMaster>,
    slave: File,
    emulator: Mutex<vt100::Parser>,
    leader: Child,
}

impl Pty {
    /// Put before a program, it makes that the leader of a session on the terminal.
    pub(crate) const LEADER: [&str; 2] = ["setsid", "--ctty"];

    /// A command for [`Pty::start`].
    #[cfg_attr(test, allow(dead_code, reason = "the tests start a shell in their sandbox instead"))]
    pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(Self::LEADER[0]);
        command.arg(Self::LEADER[1]).arg(program).env_remove("NO_COLOR");
        command
    }

    pub(crate) fn start(command: &mut Command, columns: u16, rows: u16) -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname_r(&master).unwrap();
        let slave = File::options().read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits()).open(name).unwrap();
        set_size(&slave, columns, rows);
        let stream = || slave.try_clone().unwrap();
        let leader =
            command.env("TERM", "xterm-256color").stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();
        let emulator = Mutex::new(vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0));
        Self { master: Some(master), slave, emulator, leader }
    }

    pub(crate) fn leader(&self) -> Pid {
        Pid::from_raw(self.leader.id().cast_signed())
    }

    pub(crate) fn press(&self, keys: &str) {
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub(crate) fn resize(&self, columns: u16, rows: u16) {
        self.emulator.lock().unwrap().screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        set_size(&self.slave, columns, rows);
    }

    /// The terminal takes no more output, as when a connection stalls.
    pub(crate) fn stall(&self) {
        tcflow(&self.slave, FlowArg::TCOOFF).unwrap();
    }

    pub(crate) fn hang_up(&mut self) {
        self.master = None;
    }

    pub(crate) fn modes(&self) -> Termios {
        tcgetattr(&self.slave).unwrap()
    }

    pub(crate) fn screen(&self) -> vt100::Screen {
        let (mut emulator, mut bytes) = (self.emulator.lock().unwrap(), [0; 4096]);
        while let Some(Ok(length @ 1..)) = self.master.as_ref().map(|mut master| master.read(&mut bytes)) {
            emulator.process(&bytes[..length]);
        }
        emulator.screen().clone()
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, what: &str, mut holds: impl FnMut(&vt100::Screen) -> bool) -> vt100::Screen {
        let started = Instant::now();
        loop {
            let screen = self.screen();
            if holds(&screen) {
                return screen;
            }
            assert!(started.elapsed() < DEADLINE, "gave up waiting until {what}:\n{}", screen.contents());
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Gives all the text on the screen.
    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) -> String {
        self.wait_until(&format!("the screen shows {text:?}"), |screen| screen.contents().contains(text)).contents()
    }

    /// Keeps taking output for that long.
    pub(crate) fn idle(&self, length: Duration) -> vt100::Screen {
        let started = Instant::now();
        while started.elapsed() < length {
            self.screen();
            thread::sleep(Duration::from_millis(20));
        }
        self.screen()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let pids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        for pid in pids.map(Pid::from_raw).filter(|&pid| getsid(Some(pid)) == Ok(self.leader())) {
            let _ = kill(pid, Signal::SIGKILL);
        }
        let _ = self.leader.kill().and_then(|()| self.leader.wait());
    }
}

fn set_size(slave: &File, columns: u16, rows: u16) {
    let size = ["cols", &columns.to_string(), "rows", &rows.to_string()];
    assert!(Command::new("stty").args(size).stdin(slave.try_clone().unwrap()).status().unwrap().success());
}

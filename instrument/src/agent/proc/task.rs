//! The files of `/proc/PID/task/TID`, as proc(5) describes them.

use std::time::Duration;

use super::{field, hex, number, words};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SchedStat {
    /// Brought up to date at each scheduler tick, and when the thread leaves its processor.
    pub run: Duration,
    /// Brought up to date when the thread gets a processor.
    pub queued: Duration,
    pub switches: u64,
}

impl SchedStat {
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let mut numbers = words(text).map(number);
        let mut next = || numbers.next().flatten();
        Some(Self { run: Duration::from_nanos(next()?), queued: Duration::from_nanos(next()?), switches: next()? })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stat {
    pub name: String,
    pub state: u8,
    pub parent: u32,
    pub exiting: bool,
    pub faults: u64,
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub reaped_user_ticks: u64,
    pub reaped_system_ticks: u64,
    pub start_ticks: u64,
    /// Where the code and the stack start, which an exec changes. Absent where this user may not see it.
    pub image: Option<(u64, u64)>,
}

impl Stat {
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        const PF_EXITING: u64 = 4;
        // The name may itself hold spaces and brackets.
        let open = text.iter().position(|&byte| byte == b'(')?;
        let close = text.iter().rposition(|&byte| byte == b')')?;
        let mut fields = [&[][..]; 26];
        fields.iter_mut().zip(words(text.get(close + 1..)?)).for_each(|(field, word)| *field = word);
        // Fields are numbered as in proc(5), where the one after the name is the third.
        let at = |position: usize| number::<u64>(fields[position - 3]);
        // In the middle of an exec the new stack is in place before the code is.
        let (code, stack) = (at(26)?, at(28)?);
        Some(Self {
            name: String::from_utf8_lossy(text.get(open + 1..close)?).into_owned(),
            state: *fields[0].first()?,
            parent: at(4)? as u32,
            exiting: at(9)? & PF_EXITING != 0,
            faults: at(10)?.saturating_add(at(12)?),
            user_ticks: at(14)?,
            system_ticks: at(15)?,
            reaped_user_ticks: at(16)?,
            reaped_system_ticks: at(17)?,
            start_ticks: at(22)?,
            image: (code != 0 && stack != 0).then_some((code, stack)),
        })
    }

    pub(crate) fn is_dead(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Io {
    pub calls: u64,
    /// Those of the calls that wrote.
    pub writes: u64,
    pub bytes: u64,
}

impl Io {
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let sum = |read, written| Some(field(text, read)?.saturating_add(field(text, written)?));
        Some(Self { calls: sum("syscr:", "syscw:")?, writes: field(text, "syscw:")?, bytes: sum("rchar:", "wchar:")? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
}

/// Where a thread is blocked, from its `syscall` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blockage {
    /// Absent in a page fault, or in a stop between calls.
    pub call: Option<SystemCall>,
    pub sp: u64,
    pub ip: u64,
}

impl Blockage {
    /// `None` for a thread that is running or ready to.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let mut words = words(text);
        let number: i64 = number(words.next()?)?;
        let mut call = None;
        if number >= 0 {
            let mut arguments = [0; 6];
            for argument in &mut arguments {
                *argument = hex(words.next()?)?;
            }
            call = Some(SystemCall { number, arguments });
        }
        Some(Self { call, sp: hex(words.next()?)?, ip: hex(words.next()?)? })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn stat_line(name: &[u8]) -> Vec<u8> {
        let rest = b") S 7 8 9 0 -1 4194304 100 0 5 0 31 12 0 0 20 0 1 0 555 1000 10 18446744073709551615 64 99 4096 0";
        [b"42 (", name, rest].concat()
    }

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let stat = Stat::parse(&stat_line(b"a) R 1 (\xff\n")).unwrap();
        assert_eq!(stat.name, "a) R 1 (\u{fffd}\n");
        assert_eq!((stat.state, stat.parent, stat.faults, stat.start_ticks), (b'S', 7, 105, 555));
        assert_eq!((stat.user_ticks, stat.system_ticks, stat.image), (31, 12, Some((64, 4096))));
    }

    #[test]
    fn the_three_forms_of_the_syscall_file() {
        assert_eq!(Blockage::parse(b"running\n"), None);
        assert_eq!(Blockage::parse(b"-1 0x10 0x20\n"), Some(Blockage { call: None, sp: 16, ip: 32 }));
        let call = Some(SystemCall { number: 7, arguments: [1, 2, 3, 4, 5, 6] });
        assert_eq!(Blockage::parse(b"7 0x1 0x2 0x3 0x4 0x5 0x6 0x10 0x20\n"), Some(Blockage { call, sp: 16, ip: 32 }));
    }

    #[test]
    fn damaged_text_is_read_or_refused() {
        use whyslow_fuzzing::fuzz;
        fuzz(&[&stat_line(b"job")], |text| Stat::parse(text).is_some());
        fuzz(&[b"1 22 333\n"], |text| SchedStat::parse(text).is_some());
        fuzz(&[b"rchar: 1\nwchar: 2\nsyscr: 3\nsyscw: 4\n"], |text| Io::parse(text).is_some());
        fuzz(&[b"7 0x1 0x2 0x3 0x4 0x5 0x6 0x10 0x20\n", b"-1 0x10 0x20\n"], |text| Blockage::parse(text).is_some());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_is_read_and_a_cut_line_is_refused(name: Vec<u8>, cut in 4..90usize) {
            let line = stat_line(&name);
            prop_assert_eq!(Stat::parse(&line).map(|stat| stat.user_ticks), Some(31));
            prop_assert_eq!(Stat::parse(&line[..line.len() - cut - 3]), None);
        }
    }
}

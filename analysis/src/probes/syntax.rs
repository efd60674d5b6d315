//! What a user types for a probe: `[MODULE:]NAME[@WORD,WORD...]`.

use whyslow_metrics::{Firing, Format, Logged, Point, Probe};

use crate::read_duration;

const LONGEST_TEXT: usize = 4096;
const MOST_LOGGED: usize = 6;
/// How many arguments the calling convention passes in registers.
const INTEGER_REGISTERS: u8 = 6;
const VECTOR_REGISTERS: u8 = 8;
const WORDS: &str = "entry, exit, call, loop, read, once, every=1s, arg0, ret and var=NAME";

/// An error names the cause and gives an example, with no capital or full stop.
pub fn parse(text: &str) -> Result<Probe, String> {
    let text = text.trim();
    if text.len() > LONGEST_TEXT || text.contains(char::is_control) {
        return Err("it is too long, or holds a control character; a glob such as parse_* may do".into());
    }
    let mut parts = text.split('@');
    let (module, name) = subject(parts.next().unwrap_or_default().trim())?;
    let mut words = Words::default();
    parts.flat_map(split_at_commas).try_for_each(|word| words.read(word.trim()))?;
    let firing = words.firing.unwrap_or(Firing::Always);
    let point = words.point.unwrap_or_else(|| implied_point(firing, &words.logs));
    check_logs(&point, &words.logs)?;
    Ok(Probe { text: text.to_owned(), module, name, point, firing, logs: words.logs })
}

fn subject(text: &str) -> Result<(Option<String>, String), String> {
    // A name's own colons come in pairs, or inside brackets as in `f[abi:cxx11]`.
    let is_module = |(module, name): &(&str, &str)| !module.contains(['<', '[', '(', '{']) && !name.starts_with(':');
    let (module, name) = match text.split_once(':').filter(is_module) {
        Some((module, name)) => (Some(module.trim()), name.trim()),
        None => (None, text),
    };
    if name.is_empty() {
        Err("it names no function; try parse_row, or libz*:inflate".into())
    } else if module == Some("") {
        Err(format!("there is no module before the colon; try {name}, or libz*:{name}"))
    } else if name.bytes().all(|byte| byte.is_ascii_digit()) {
        Err(format!("a probe is placed by function, not by line; for a loop, try FUNCTION@loop={name}"))
    } else if name.starts_with("0x") {
        Err(format!("an address needs its module, as findings give it; try {}+{name}", module.unwrap_or("app")))
    } else {
        Ok((module.map(str::to_owned), name.to_owned()))
    }
}

/// Not at those in a template's arguments.
fn split_at_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    text.split(move |c| {
        match c {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0
    })
}

#[derive(Default)]
struct Words {
    point: Option<Point>,
    firing: Option<Firing>,
    logs: Vec<Logged>,
}

impl Words {
    fn read(&mut self, word: &str) -> Result<(), String> {
        let point = match word.split_once('=').map_or((word, None), |(key, value)| (key.trim(), Some(value.trim()))) {
            ("", None) => return Err(format!("a word is missing after @ or a comma; the words are {WORDS}")),
            ("entry", None) => Point::Entry,
            ("exit", None) => Point::Exit,
            ("call", Some("")) => return Err("call= needs the function that is called, as in call=fsync".into()),
            ("call", callee) => Point::CallSite(callee.map(str::to_owned)),
            ("loop", line) => Point::LoopHead(line.map(line_number).transpose()?),
            ("always", None) => return self.fire(Firing::Always),
            ("once", None) => return self.fire(Firing::Once),
            ("every", period) => {
                let period = period.and_then(read_duration).ok_or("every needs a period, as in every=500ms")?;
                return self.fire(Firing::Every(period));
            }
            ("var", variable) => {
                return match formatted(variable.unwrap_or_default())? {
                    ("", _) => Err("var needs a global variable's name, as in var=total".into()),
                    (name, format) => self.log(Logged::Variable(name.to_owned(), format)),
                };
            }
            _ => match formatted(word)? {
                ("read", format) => Point::Variable(format),
                ("ret", format) => return self.log(Logged::Return(format)),
                (other, format) => return self.log(argument(other, format)?),
            },
        };
        let second = "it has two of entry, exit, call, loop and read; give a probe for each, as in f@entry and f@exit";
        self.point.replace(point).map_or(Ok(()), |_| Err(second.into()))
    }

    fn fire(&mut self, firing: Firing) -> Result<(), String> {
        let second = "it has two of always, once and every; keep one, as in f@once";
        self.firing.replace(firing).map_or(Ok(()), |_| Err(second.into()))
    }

    fn log(&mut self, logged: Logged) -> Result<(), String> {
        if self.logs.len() == MOST_LOGGED {
            return Err(format!("a probe logs at most {MOST_LOGGED} values; leave one out"));
        }
        self.logs.push(logged);
        Ok(())
    }
}

fn line_number(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|line| *line > 0).ok_or("loop= needs a line in the loop, as in loop=42")
}

fn formatted(word: &str) -> Result<(&str, Format), String> {
    let (subject, format) = word.rsplit_once('/').unwrap_or((word, "long"));
    let format = match format.trim() {
        "int" => Format::Int,
        "long" => Format::Long,
        "unsigned" => Format::Unsigned,
        "hex" => Format::Hex,
        "float" => Format::Float,
        "double" => Format::Double,
        other => {
            return Err(format!(
                "'{other}' is no format; use int, long, unsigned, hex, float or double, as in arg0/hex"
            ));
        }
    };
    Ok((subject.trim(), format))
}

fn argument(word: &str, format: Format) -> Result<Logged, String> {
    let digits = word.strip_prefix("arg").filter(|rest| !rest.is_empty() && rest.bytes().all(|c| c.is_ascii_digit()));
    let digits = digits.ok_or_else(|| format!("'{word}' is unknown after @; the words are {WORDS}"))?;
    let registers = if matches!(format, Format::Float | Format::Double) { VECTOR_REGISTERS } else { INTEGER_REGISTERS };
    let index = digits.parse().ok().filter(|index| *index < registers);
    index
        .map(|index| Logged::Argument(index, format))
        .ok_or_else(|| format!("{word} is not passed in a register; use arg0 to arg{}", registers - 1))
}

/// A probe that skips calls cannot count or time them, so it needs only the points that it logs at.
fn implied_point(firing: Firing, logs: &[Logged]) -> Point {
    match (firing, logs.iter().any(is_argument), logs.iter().any(is_return)) {
        (Firing::Always, _, _) | (_, true, true) => Point::Calls,
        (_, false, true) => Point::Exit,
        (_, _, false) => Point::Entry,
    }
}

fn check_logs(point: &Point, logs: &[Logged]) -> Result<(), &'static str> {
    match point {
        Point::Variable(_) if !logs.is_empty() => {
            Err("read takes only a format and when to read, as in total@read/double,every=1s")
        }
        Point::Exit | Point::LoopHead(_) if logs.iter().any(is_argument) => {
            Err("arguments are known only at an entry or a call; try f@arg0,ret")
        }
        Point::Entry | Point::CallSite(_) | Point::LoopHead(_) if logs.iter().any(is_return) => {
            Err("a return value is known only at an exit; try f@ret")
        }
        _ => Ok(()),
    }
}

fn is_argument(logged: &Logged) -> bool {
    matches!(logged, Logged::Argument(..))
}

fn is_return(logged: &Logged) -> bool {
    matches!(logged, Logged::Return(_))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn names_keep_their_punctuation() {
        for name in [
            "scale",
            "sqlite3_*",
            "geo::Tree<std::pair<int, long>, 3>::operator<<",
            "Vec::operator,",
            "operator new[]",
            "name[abi:cxx11]",
            "(anonymous namespace)::step",
            "<app::Rows as core::iter::Iterator>::next::{closure:0}",
            "libstdc++.so.6+0x1a2b0",
        ] {
            let plain = parse(name).unwrap();
            assert_eq!((plain.module, plain.name.as_str(), plain.point), (None, name, Point::Calls));
            let placed = parse(&format!("/lib/libc++*:{name}@exit")).unwrap();
            assert_eq!((placed.module.as_deref(), placed.name.as_str()), (Some("/lib/libc++*"), name));
        }
    }

    #[test]
    fn words_give_the_point_the_firing_and_the_logs() {
        let every = Firing::Every(Duration::from_millis(500));
        let total = Logged::Variable("app::total".into(), Format::Double);
        for (text, point, firing, logs) in [
            ("f@entry", Point::Entry, Firing::Always, vec![]),
            ("f@once", Point::Entry, Firing::Once, vec![]),
            ("f@call=Map<a, b>::get,once", Point::CallSite(Some("Map<a, b>::get".into())), Firing::Once, vec![]),
            ("f@call=operator<@once", Point::CallSite(Some("operator<".into())), Firing::Once, vec![]),
            ("f @ loop=42, var=app::total/double", Point::LoopHead(Some(42)), Firing::Always, vec![total]),
            ("f@ret/int,every=0.5", Point::Exit, every, vec![Logged::Return(Format::Int)]),
            ("f@arg7/float", Point::Calls, Firing::Always, vec![Logged::Argument(7, Format::Float)]),
            ("total@read/hex,every=500ms", Point::Variable(Format::Hex), every, vec![]),
        ] {
            let probe = parse(text).unwrap();
            assert_eq!((probe.point, probe.firing, probe.logs), (point, firing, logs), "{text}");
        }
    }

    #[test]
    fn a_mistake_gets_its_cause() {
        for (text, cause) in [
            (" ", "names no function"),
            ("libz:", "names no function"),
            (":f", "no module"),
            ("app.c:12", "FUNCTION@loop=12"),
            ("app:0x40", "app+0x40"),
            ("f\u{1b}", "control character"),
            ("f@", "missing"),
            ("f@enter", "'enter' is unknown"),
            ("f@entry,exit", "two of entry"),
            ("f@once,every=1s", "two of always"),
            ("f@every=0", "needs a period"),
            ("f@call=", "call=fsync"),
            ("f@loop=x", "loop=42"),
            ("f@var", "var=total"),
            ("f@arg6", "arg0 to arg5"),
            ("f@arg999/double", "arg0 to arg7"),
            ("f@arg0/string", "'string' is no format"),
            ("f@exit,arg0", "only at an entry"),
            ("f@entry,ret", "only at an exit"),
            ("total@read,ret", "read takes only"),
            ("f@arg0,arg1,arg2,arg3,arg4,arg5,ret", "at most 6"),
        ] {
            assert!(parse(text).is_err_and(|error| error.contains(cause)), "{text}: {:?}", parse(text));
        }
    }
}

//! The user's file: its defaults, its overrides and its mistakes.

use std::path::Path;

use whyslow_hypotheses::{Catalogue, Fact, Facts, Hypothesis};
use whyslow_metrics::{Metric, Pattern};

const SHORT: &str = "[[hypothesis]]\nname = 'io'\nfunctions = '*save*'\nadvice = 'Batch {function}.'\n";

fn hypothesis(source: &str, name: &str) -> Hypothesis {
    let catalogue = Catalogue::parse(Path::new("own.toml"), source.as_bytes()).unwrap();
    catalogue[catalogue.find(name).unwrap()].clone()
}

fn in_function(name: &str) -> Facts {
    Facts { values: [Fact::Place, Fact::Function].map(|fact| (fact, name.to_owned())).into(), harmless: false }
}

#[track_caller]
fn check_refused(source: impl AsRef<[u8]>, line: Option<usize>, words: &str) {
    let message = Catalogue::parse(Path::new("own.toml"), source.as_ref()).unwrap_err().to_string();
    let start = line.map_or("own.toml: ".to_owned(), |line| format!("own.toml, line {line}: "));
    assert!(message.starts_with(&start) && message.contains(words), "{message}");
}

#[test]
fn a_name_a_pattern_and_advice_are_enough() {
    let io = hypothesis(SHORT, "io");
    assert_eq!((io.metric, io.threshold, io.topic.as_str()), (Metric::TotalTime, None, "io"));
    assert_eq!(io.scope.as_ref().unwrap().patterns(), [Pattern::Function("*save*".into())]);
    assert_eq!(io.title(&in_function("save_row")), "Time under functions matching *save*");
    assert_eq!(io.advice(&in_function("save_row")), "Batch save_row.");
    assert_eq!(io.advice(&Facts::default()), "Batch (unknown).");
}

#[test]
fn a_threshold_is_a_percentage_in_any_form() {
    for (written, share) in [("15", 0.15), ("15.0", 0.15), ("'15%'", 0.15), ("'15 %'", 0.15), ("'0.5%'", 0.005)] {
        assert_eq!(hypothesis(&format!("{SHORT}threshold = {written}"), "io").threshold, Some(share), "{written}");
    }
    for wrong in ["0", "-5", "100", "nan", "'lots'", "true", "'1,5%'"] {
        check_refused(format!("{SHORT}threshold = {wrong}"), Some(5), "above 0 and below 100");
    }
    check_refused(format!("{SHORT}threshold = 0.15"), Some(5), "write 15 for 15%, or \"0.15%\"");
}

#[test]
fn a_file_is_read_as_people_save_it() {
    let source = "\u{feff}[hypothesis]\r\n\tname\t= 'io'\r\nfunctions = ['*save*']\r\ntitle = 'Use {{}}'\r\n\
                  advice = '''\r\n  Batch\r\n  {function}.\r\n'''";
    let io = hypothesis(source, "io");
    assert_eq!([io.title(&in_function("save")), io.advice(&in_function("save"))], ["Use {}", "Batch save."]);
    check_refused(format!("\u{feff}{SHORT}topik = 'x'").replace('\n', "\r\n"), Some(5), "`topic`");
}

#[test]
fn an_override_changes_only_the_keys_that_it_gives() {
    let built_in = Catalogue::built_in();
    let old = &built_in[built_in.find("wait/disk").unwrap()];
    let new = hypothesis("[[hypothesis]]\nname = 'wait/disk'\nthreshold = 3\nadvice = 'Move {object}.'", "wait/disk");
    assert_eq!(new.threshold, Some(0.03));
    assert_eq!((&new.parent, new.metric, &new.refine, &new.topic), (&old.parent, old.metric, &old.refine, &old.topic));
    let mut facts = in_function("save");
    assert_eq!((new.title(&facts), new.advice(&facts)), (old.title(&facts), old.advice(&facts)));
    facts.values.insert(Fact::Object, "/data".into());
    assert_eq!(new.advice(&facts), "Move /data.");
}

#[test]
fn the_catalogue_itself_is_a_valid_file() {
    let again = Catalogue::parse(Path::new("copy"), include_bytes!("../catalogue.toml")).unwrap();
    assert_eq!(again.iter().count(), Catalogue::built_in().iter().count());
}

#[test]
fn a_child_may_come_first_and_inherits_its_parents_scope() {
    let source = format!("[[hypothesis]]\nname = 'flush'\nparent = 'io'\nmetric = 'disk-wait'\nadvice = 'x'\n{SHORT}");
    let flush = hypothesis(&source, "flush");
    assert_eq!(flush.scope, hypothesis(SHORT, "io").scope);
    assert_eq!(flush.activity, "waiting for the disk under functions matching *save*");
}

#[test]
fn an_unknown_word_gets_the_nearest_valid_one() {
    for (added, line, words) in [
        ("treshold = 15", 5, "unknown key `treshold`; did you mean `threshold`?"),
        ("zzz = 1", 5, "unknown key `zzz`; use one of name, parent"),
        ("[[groups]]", 5, "unknown key `groups`; did you mean `group`?"),
        ("metric = 'disk'", 5, "unknown metric `disk`; did you mean `disk-wait`?"),
        ("refine = [\n'code',\n'machnie']", 7, "unknown axis `machnie`; did you mean `machine`?"),
        ("parent = 'CPU'", 5, "unknown parent `CPU`; did you mean `cpu`?"),
        ("titles = [\n'x',\n'In {fuction}']", 7, "unknown fact `fuction`; did you mean `function`?"),
        ("[[hypothesis]]\nname = 'cpu'\nadvice = [\n{ txt = 'x' }]", 8, "did you mean `text`?"),
        ("[[hypothesis]]\nname = 'wait/lokc'\nthreshold = 5", 6, "did you mean `wait/lock`?"),
        ("[[hypothesis]]\nname = 'x'\ngroup = 'solver'", 7, "unknown group `solver`; define it under [[group]]"),
        ("[[group]]\nname = 'solver'\nfiles = 'a'\n[[hypothesis]]\nname = 'x'\ngroup = 'slover'", 10, "`solver`?"),
    ] {
        check_refused(format!("{SHORT}{added}"), Some(line), words);
    }
}

#[test]
fn an_entry_that_cannot_be_meant_is_refused() {
    for (added, line, words) in [
        (SHORT, 6, "an earlier hypothesis is named `io` too"),
        ("parent = 'io'", 5, "cycle, io -> io"),
        ("parent = 'b'\n[[hypothesis]]\nname = 'b'\nparent = 'io'", 8, "cycle, io -> b -> io"),
        ("group = 'solver'", 5, "not both"),
        ("metric = 'processor-wait'", 5, "no place in the code"),
        ("metric = 'deadlock-time'", 5, "no share to test"),
        ("modules = ''", 5, "this text is empty"),
        ("title = 'In {function'", 5, "never closed"),
        ("topic = storage", 5, "quoted"),
        ("topic =\u{a0}'storage'", 5, "no-break space"),
        ("topic = “storage”", 5, "curly quotes"),
        ("[[hypothesis]]\nfunctions = 'x'", 5, "needs a `name`"),
        ("[[hypothesis]]\nname = 'x'\nfunctions = 'x'", 6, "`x` has no advice"),
        ("[[hypothesis]]\nname = 'x'\nfiles = 'x'\nadvice = { calls = 'y', text = 'z' }", 6, "only for special cases"),
        ("[[hypothesis]]\nname = 'cpu'\nmetric = 'disk-wait'", 7, "its metric cannot be changed"),
        ("[[hypothesis]]\nname = 'cpu'\nfunctions = 'x'", 6, "its scope cannot be changed"),
        ("[[group]]\nname = 'solver'", 6, "the group `solver` is empty"),
    ] {
        check_refused(format!("{SHORT}{added}"), Some(line), words);
    }
}

#[test]
fn a_file_that_holds_no_hypotheses_is_refused() {
    check_refused("", None, "empty");
    check_refused("# to do\n", None, "empty");
    check_refused(vec![b'#'; 2 << 20], None, "over 1 MiB");
    check_refused([SHORT.as_bytes(), b"# caf\xe9\n"].concat(), Some(5), "not UTF-8");
    for source in [SHORT.to_owned(), format!("\u{feff}{SHORT}")] {
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            check_refused(source.encode_utf16().flat_map(bytes).collect::<Vec<u8>>(), None, "UTF-16");
        }
    }
    let groups: String = (0..65).map(|index| format!("[[group]]\nname = 'g{index}'\nfiles = 'x'\n")).collect();
    check_refused(groups, Some(194), "at most 64");
}

use std::path::Path;

use proptest::proptest;

use super::Selection;

fn parse(text: &str) -> Result<Selection, String> {
    Selection::parse(Path::new("select.tau"), text).map_err(|error| error.to_string())
}

fn block(name: &str, entries: &str) -> String {
    format!("BEGIN_{name}\n{entries}\nEND_{name}\n")
}

#[test]
fn an_entry_names_its_function_however_it_is_written() {
    for (entry, function, file) in [
        ("void quicksort(int *, int)", "quicksort", "a.c"),
        ("const char *name (void) C", "name", "a.c"),
        ("int main(int, char **) C [{a.c} {3,1}-{9,1}]", "main", "a.c"),
        ("solve C", "solve._omp_fn.0", "a.c"),
        ("\tsolve  # too slow to probe", "solve", "a.c"),
        ("void sort_#(int *)", "sort_up", "a.c"),
        ("\"#sort?\"", "quicksort2", "a.c"),
        ("\"# solve(#)\"", "solve", "a.c"),
        ("std::map<int, int> &geo::Grid<double, 3>::cells() const", "geo::Grid<double,3>::cells", "a.cpp"),
        ("T max(T, T)", "max<int>", "a.cpp"),
        ("double Grid::operator()(int, int) const", "Grid::operator()", "a.cpp"),
        ("bool operator<(const A &, const A &)", "operator<", "a.cpp"),
        ("A operator*(A, A)", "operator*", "a.cpp"),
        ("void (anonymous namespace)::walk(int)", "(anonymous namespace)::walk", "a.cpp"),
        ("<Scan as Iterator>::next", "<Scan as Iterator>::next", "a.rs"),
        ("HEAT::DIFFUSE", "heat::diffuse", "a.F90"),
        ("Diffuse", "heat::diffuse", "a.f90"),
        ("END_STEP", "end_step", "a.f"),
    ] {
        let selection = parse(&block("EXCLUDE_LIST", entry)).unwrap();
        assert!(!selection.admits(function, Some(file)), "{entry}");
        assert!(selection.admits("other", Some(file)), "{entry}");
    }
}

#[test]
fn letter_case_matters_except_in_fortran() {
    let selection = parse(&block("EXCLUDE_LIST", "SOLVE")).unwrap();
    assert!(selection.admits("solve", Some("a.c")));
    assert!(!selection.admits("solve_", None));
}

#[test]
fn exclusion_wins_and_an_include_list_means_only_those() {
    let lists =
        [("INCLUDE_LIST", "f#"), ("EXCLUDE_LIST", "fb"), ("FILE_INCLUDE_LIST", "*.c"), ("FILE_EXCLUDE_LIST", "gen/*")];
    let selection = parse(&lists.map(|(name, entry)| block(name, entry)).concat()).unwrap();
    assert!(selection.admits("fa", Some("/src/regen/a.c")));
    for (function, file) in
        [("fb", Some("a.c")), ("g", Some("a.c")), ("fa", Some("/x.c/a.h")), ("fa", Some("/src/gen/a.c")), ("fa", None)]
    {
        assert!(!selection.admits(function, file), "{function} in {file:?}");
    }
    assert!(parse(&block("INCLUDE_LIST", "# none")).unwrap().admits("f", None));
}

#[test]
fn what_had_no_effect_is_told() {
    let text = ["A title\n".into(), block("EXCLUDE_LIST", "f\ng"), block("INSTRUMENT_SECTION", "loops routine=\"#\"")];
    let selection = parse(&text.concat()).unwrap();
    selection.admits("f", None);
    for part in ["matched `g` (line 4).", "INSTRUMENT_SECTION was ignored", "ignored: line 1."] {
        assert!(selection.notice().contains(part), "{}", selection.notice());
    }
}

#[test]
fn a_mistake_gets_its_line_and_remedy() {
    for (text, part) in [
        ("f\ng".into(), "has no list"),
        ("\rBEGIN_EXCLUDE_LIST\rf".into(), "line 2: this block is never closed; put END_EXCLUDE_LIST"),
        ("BEGIN_INCLUDE\nf".into(), "line 1: `BEGIN_INCLUDE` starts no block; did you mean BEGIN_INCLUDE_LIST"),
        ("f\r\nEND_INCLUDE_LIST".into(), "line 2: END_INCLUDE_LIST closes nothing"),
        ("BEGIN_EXCLUDE_LIST\nEND_INCLUDE_LIST".into(), "line 2: the block from line 1 is still open"),
        (block("EXCLUDE_LIST", "sort_*"), "line 2: `sort_*` has a *"),
        (block("EXCLUDE_LIST", "f, g"), "several entries"),
        (block("EXCLUDE_LIST", "void #(int)"), "has no name"),
        (block("EXCLUDE_LIST", "\"#f"), "never closed"),
        (block("FILE_EXCLUDE_LIST", "src/"), "is a folder"),
    ] {
        let error = parse(&text).unwrap_err();
        assert!(error.contains(part), "{error}");
    }
}

proptest! {
    #[test]
    fn any_entry_is_read_or_refused_at_its_line(entry in "(operator|[ C#*?&<>(){}\\[,;\"'“é\u{a0}f]){1,12}") {
        match parse(&block("EXCLUDE_LIST", &entry)) {
            Ok(selection) => _ = selection.admits(&entry, Some(&entry)),
            Err(error) => assert!(error.contains("line 2"), "{error}"),
        }
    }
}

#[test]
fn a_damaged_file_is_read_or_refused() {
    let text = block("EXCLUDE_LIST", "\"void f#(int) C\"\n# note\nns::g<#>") + &block("FILE_INCLUDE_LIST", "src/*.c");
    whyslow_fuzzing::fuzz(&[text.as_bytes()], |bytes| {
        parse(&String::from_utf8_lossy(bytes)).inspect(|selection| _ = selection.admits("f1", Some("src/a.c"))).is_ok()
    });
}

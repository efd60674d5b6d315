use std::sync::Arc;

use whyslow_metrics::{Frame, Function, Group, Pattern, Stack};

fn frame(name: &str, module: &str, file: Option<&str>) -> Arc<Frame> {
    let function = Function { name: name.into(), module: module.into(), runtime: module.contains("libc") };
    Arc::new(Frame { function: Arc::new(function), file: file.map(Arc::from), line: None })
}

#[test]
fn time_is_charged_to_the_innermost_own_member_or_else_the_outermost_runtime_one() {
    let own = ["main", "save_all", "save_row"].map(|name| frame(name, "/bin/app", None));
    let runtime = ["fprintf", "vfprintf"].map(|name| frame(name, "/lib/libc.so.6", None));
    let stack = Stack::new(own.into_iter().chain(runtime).collect(), false);
    let depth = |pattern: &str| Group::new(None, vec![Pattern::Function(pattern.into())]).depth_in(&stack);
    assert_eq!(["save_*", "*printf", "*", "save", "SAVE_*"].map(depth), [Some(2), Some(3), Some(2), None, None]);
}

#[test]
fn a_path_matches_by_whole_components_from_its_end() {
    let frame = frame("dgemm", "/usr/lib/libblas.so.3", Some("/src/io/table.c"));
    assert!(Pattern::Module("libblas*".into()).matches(&frame));
    assert!(!Pattern::Module("blas*".into()).matches(&frame));
    let matches = |pattern: &str| Pattern::File(pattern.into()).matches(&frame);
    assert_eq!(["io/*.c", "table.c", "/src/*", "able.c", "io"].map(matches), [true, true, true, false, false]);
}

#[test]
fn a_verdict_is_never_taken_for_that_of_a_later_frame() {
    let group = Group::new(None, vec![Pattern::Module("solver".into())]);
    for index in 0..20_000 {
        let module = if index % 3 == 0 { "/bin/solver" } else { "/bin/mesher" };
        let stack = Stack::new(vec![frame("main", module, None)], false);
        assert_eq!(group.depth_in(&stack).is_some(), index % 3 == 0);
    }
}

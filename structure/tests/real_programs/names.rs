//! Finding functions and variables.

use crate::build::{Built, SHAPES};

#[test]
fn functions_are_found_by_name_alias_or_glob() {
    for built in SHAPES.iter() {
        let leaf = built.function("leaf_alias");
        assert_eq!((&*leaf.name, leaf.is_ifunc, leaf.is_exported), ("leaf", false, false));
        assert!(built.function("chosen").is_ifunc);
        let found: Vec<_> = built.program.matching("*check??").iter().map(|function| &*function.name).collect();
        assert!(found.len() == 2 && found.contains(&"unchecked") && found.contains(&"checked"), "{found:?}");
        assert!(built.program.matching("helper").is_empty());
        assert_eq!(built.program.nearest_names("dispacth"), ["dispatch"]);
        assert!(built.program.nearest_names("zzzzzz").is_empty());
        assert_eq!(built.program.variable("readings").map(|variable| variable.size), Some(32));
        assert_eq!(built.program.variable("leaf"), None);

        let offset = format!("bare+{:#x}", leaf.range.start);
        assert_eq!(built.stripped.matching(&offset).iter().map(|bare| &bare.range).collect::<Vec<_>>(), [&leaf.range]);
    }
}

#[test]
fn mangled_names_are_found_in_any_spelling() {
    let built = Built::new("g++ -O0 -rdynamic", "throws.cc");
    for spelling in ["geo::Grid<double>::relax", "_ZN3geo4GridIdE5relaxEd", "Grid::relax", "relax", "geo::*::rel*"] {
        let function = built.function(spelling);
        assert!(function.name == "geo::Grid<double>::relax" && function.is_exported, "{function:?}");
    }
    assert!(built.program.matching("elax").is_empty());
    assert_eq!(built.program.nearest_names("relx"), ["geo::Grid<double>::relax"]);
    let cells = built.program.variable("geo::cells").unwrap();
    assert_eq!([built.program.variable("cells"), built.stripped.variable("_ZN3geo5cellsE")], [Some(cells); 2]);
}

//! From a linker symbol to the name in the source.

use std::fmt;

use cpp_demangle::DemangleOptions;

/// The symbol of every Fortran program, whose own name is only in the debug information.
pub(super) const FORTRAN_PROGRAM: &str = "MAIN__";
const LONGEST_NAME: usize = 1024;
const OPENMP_REGION: &str = "._omp_fn.";
/// What compilers append, with or without a number, to the copies and pieces that they make of a function.
const CLONE_SUFFIXES: &[&str] = &[
    "cold",
    "isra",
    "part",
    "constprop",
    "clone",
    "lto_priv",
    "localalias",
    "llvm",
    "__uniq",
    "specialized",
    "argprom",
];

/// Without parameters, return type or hash. `in_fortran` lets the underscore that Fortran compilers append go.
pub(crate) fn demangle(symbol: &str, in_fortran: bool) -> String {
    if let Some((function, rest)) = symbol.split_once(OPENMP_REGION) {
        let number = rest.split('.').next().unwrap_or_default();
        return format!("{}{OPENMP_REGION}{number}", plain(without_clone_suffixes(function), in_fortran));
    }
    plain(without_clone_suffixes(symbol), in_fortran)
}

fn plain(symbol: &str, in_fortran: bool) -> String {
    rust(symbol).or_else(|| cpp(symbol)).or_else(|| fortran_module_member(symbol)).unwrap_or_else(|| {
        let fortran_name =
            symbol.strip_suffix('_').filter(|name| in_fortran && !name.is_empty() && !name.ends_with('_'));
        fortran_name.or_else(|| symbol.strip_prefix("__GI_")).unwrap_or(symbol).to_owned()
    })
}

fn without_clone_suffixes(mut symbol: &str) -> &str {
    while let Some((head, suffix)) = symbol.rsplit_once('.') {
        let is_number = !suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_digit());
        if head.is_empty() || !(is_number || CLONE_SUFFIXES.contains(&suffix)) {
            break;
        }
        symbol = head;
    }
    symbol
}

fn rust(symbol: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    let mut text = Bounded::default();
    text.finish(|text| fmt::write(text, format_args!("{name:#}")))
}

fn cpp(symbol: &str) -> Option<String> {
    // Without the prefix, a C function called `f` would be read as the type `float`.
    let name = cpp_demangle::Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?;
    let options = DemangleOptions::new().no_params().no_return_type();
    let text = Bounded::default().finish(|text| name.structured_demangle(text, &options))?;
    Some(without_signatures(&without_abi_tags(&text)))
}

/// The demangler keeps the parameters of the function around a lambda or local class, and a method's `const`.
fn without_signatures(name: &str) -> String {
    let mut plain = String::with_capacity(name.len());
    let mut openings = Vec::new();
    let mut rest = name;
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        if next == '(' {
            openings.push(plain.len());
        }
        plain.push(next);
        let Some(opening) = openings.pop_if(|_| next == ')') else { continue };
        let after = rest.strip_prefix(" const").unwrap_or(rest);
        if after.starts_with("::") && plain[opening..] != *"(anonymous namespace)" {
            plain.truncate(opening);
            rest = after;
        }
    }
    plain.strip_suffix(" const").unwrap_or(&plain).to_owned()
}

fn without_abi_tags(name: &str) -> String {
    let mut pieces = name.split("[abi:");
    let first = pieces.next();
    first.into_iter().chain(pieces.map(|piece| piece.split_once(']').map_or(piece, |(_, rest)| rest))).collect()
}

/// gfortran writes `__heat_MOD_diffuse`.
fn fortran_module_member(symbol: &str) -> Option<String> {
    let (module, member) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    Some(format!("{module}::{member}"))
}

/// Text that stops growing, since a short symbol can stand for a name of any length.
#[derive(Default)]
struct Bounded {
    text: String,
    is_full: bool,
}

impl Bounded {
    fn finish(&mut self, write: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        (write(self).is_ok() || self.is_full).then(|| std::mem::take(&mut self.text))
    }
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if !self.is_full && self.text.len() + piece.len() > LONGEST_NAME {
            self.is_full = true;
            self.text.push_str("...");
        }
        if self.is_full {
            return Err(fmt::Error);
        }
        self.text.push_str(piece);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_in_the_source() {
        for (symbol, name) in [
            ("f", "f"),
            ("copy_", "copy_"),
            ("parse.isra.0.cold", "parse"),
            ("main.handler", "main.handler"),
            ("__GI_fsync", "fsync"),
            ("solve._omp_fn.2.cold", "solve._omp_fn.2"),
            ("_Z5solvePdi._omp_fn.0", "solve._omp_fn.0"),
            ("_ZN3geo4GridIdE5relaxEi.constprop.0", "geo::Grid<double>::relax"),
            ("_ZNK3geo4GridIdE4sizeEv", "geo::Grid<double>::size"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_Z5labelB5cxx11i", "label"),
            ("_ZZN12_GLOBAL__N_14walkEiENKUliE_clEi", "(anonymous namespace)::walk::{lambda(int)#1}::operator()"),
            ("_Znwm", "operator new"),
            ("_ZN4scan6unique17h0123456789abcdefE.llvm.42", "scan::unique"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
            ("__heat_MOD_diffuse", "heat::diffuse"),
        ] {
            assert_eq!(demangle(symbol, false), name);
        }
    }

    #[test]
    fn fortran_loses_its_underscore() {
        assert_eq!(demangle("solve_", true), "solve");
        assert_eq!(demangle("solve_._omp_fn.0", true), "solve._omp_fn.0");
        assert_eq!(demangle("MAIN__", true), "MAIN__");
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_cut_short() {
        let doublings: String = ('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E")).collect();
        let name = demangle(&format!("_ZN1aIS_IiE{doublings}E1fEv"), false);
        assert!(name.starts_with("a<") && name.ends_with("...") && name.len() <= LONGEST_NAME + 3, "{name}");
    }
}

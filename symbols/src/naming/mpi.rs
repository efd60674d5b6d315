//! MPI's libraries, and the many names that each of its functions has.

use whyslow_metrics::Function;

use super::runtime::is_library_among;

/// What a program calls, in each language.
const INTERFACES: &[&str] = &["libmpi", "libmpi_*", "libmpich*", "libmpifort*", "libmpicxx", "libmpiwrapper"];
/// What only MPI calls.
#[rustfmt::skip]
const INTERNALS: &[&str] = &[
    "libopen-pal", "libopen-rte", "libpmi*", "libprrte", "mca_*", "libmca_*", "pmix_mca_*", "libmpl", "libopa",
];
/// Networks, which other programs use too.
const TRANSPORTS: &[&str] = &["libucp", "libucs", "libuct*", "libucm", "libfabric", "libpsm2", "libpsm_infinipath"];
/// What MPI uses in the course of a reduction, and so is not the user's operation.
#[rustfmt::skip]
const HELPERS: &[&str] = &[
    "libevent*", "libhwloc", "libnuma", "libibverbs", "librdmacm", "libmlx*", "libefa", "libcxi", "libxpmem",
    "libucc*", "libhcoll", "libsharp*", "libcuda*",
];

/// Of Fortran's bindings and of those for large counts. The first match counts.
const ENDINGS: &[&str] = &["_f08ts_large", "_f08_large", "_f08ts", "_f08", "_fts", "_f", "_c"];

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether a process that has this file mapped uses MPI.
pub fn is_mpi_interface(path: &str) -> bool {
    is_library_among(INTERFACES, file_name(path))
}

/// Whether the file is part of MPI, or of a network beneath it.
pub fn is_mpi_library(path: &str) -> bool {
    [INTERFACES, INTERNALS, TRANSPORTS].iter().any(|names| is_library_among(names, file_name(path)))
}

/// The standard's name for an entry point: `MPI_Recv` for `PMPI_Recv`, `mpi_recv_f08_` or `ompi_recv_f`.
pub fn mpi_name(symbol: &str) -> Option<String> {
    let (prefix, rest) = symbol.trim_end_matches('_').split_once('_')?;
    let is = |names: &[&str]| names.iter().any(|name| prefix.eq_ignore_ascii_case(name));
    // Open MPI's private functions have the same prefix as its Fortran ones.
    if !(is(&["mpi", "pmpi", "mpix", "pmpix"]) || prefix == "pmpir" || (prefix == "ompi" && rest.ends_with("_f"))) {
        return None;
    }
    let rest = rest.to_ascii_lowercase();
    let mut letters = ENDINGS.iter().find_map(|ending| rest.strip_suffix(ending)).unwrap_or(&rest).chars();
    let family = if is(&["mpix", "pmpix"]) { "MPIX" } else { "MPI" };
    Some(format!("{family}_{}{}", letters.next()?.to_ascii_uppercase(), letters.as_str()))
}

/// Follows a stack from its outermost frame inwards. Whatever MPI calls is MPI's, but for the user's callbacks.
#[derive(Default)]
pub(super) struct Descent {
    /// Those that have had a frame of the user's.
    own_modules: Vec<String>,
    is_inside: bool,
    entry: Option<String>,
}

pub(super) enum Verdict {
    Keep,
    /// Another name of the entry point above.
    Drop,
    /// A runtime's function of this name.
    Runtime(String),
}

impl Descent {
    pub(super) fn enter(&mut self, function: &Function) -> Verdict {
        let Function { name, module, runtime } = function;
        if !runtime {
            let is_known = self.own_modules.contains(module);
            if self.is_inside && !is_known && !self.may_call_back(module) {
                return Verdict::Runtime(name.clone());
            }
            self.own_modules.extend((!is_known).then(|| module.clone()));
            (self.is_inside, self.entry) = (false, None);
            return Verdict::Keep;
        }
        match mpi_name(name) {
            Some(entry) if self.entry.as_ref() == Some(&entry) => Verdict::Drop,
            Some(entry) if self.entry.is_none() => {
                (self.is_inside, self.entry) = (true, Some(entry.clone()));
                Verdict::Runtime(entry)
            }
            _ => {
                self.is_inside = self.is_inside || is_library_among(INTERNALS, file_name(module));
                Verdict::Keep
            }
        }
    }

    fn may_call_back(&self, module: &str) -> bool {
        let reduces = |entry: &String| ["educe", "scan", "Scan"].iter().any(|part| entry.contains(part));
        self.entry.as_ref().is_some_and(reduces) && !is_library_among(HELPERS, file_name(module))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_binding_has_the_standards_name() {
        for symbol in
            ["PMPI_Recv", "MPI_Recv_c", "MPI_RECV", "mpi_recv__", "ompi_recv_f", "mpi_recv_f08_", "pmpir_recv_f08ts_"]
        {
            assert_eq!(mpi_name(symbol).as_deref(), Some("MPI_Recv"), "{symbol}");
        }
        assert_eq!(mpi_name("pmpi_comm_split_type_").as_deref(), Some("MPI_Comm_split_type"));
        for symbol in ["ompi_request_default_wait", "MPIR_Wait", "MPIDI_progress", "mpi_", "mpirun"] {
            assert_eq!(mpi_name(symbol), None, "{symbol}");
        }
    }

    /// The innermost function that stays the user's.
    fn own(frames: &[(&'static str, &str)]) -> Option<&'static str> {
        let mut descent = Descent::default();
        let stays = |(name, module): &&(&str, &str)| {
            let function = Function { name: (*name).into(), module: (*module).into(), runtime: is_mpi_library(module) };
            matches!(descent.enter(&function), Verdict::Keep) && !function.runtime
        };
        frames.iter().filter(stays).map(|(name, _)| *name).collect::<Vec<_>>().pop()
    }

    #[test]
    fn what_mpi_calls_is_not_the_users_but_for_callbacks() {
        let (main, poll) = (("main", "app"), ("event_base_loop", "libevent_core-2.1.so.7"));
        let reduce = ("PMPI_Allreduce", "libmpi.so.40");
        assert_eq!(own(&[main, poll]), Some("event_base_loop"));
        assert_eq!(own(&[main, reduce, poll]), Some("main"));
        assert_eq!(own(&[main, ("MPI_Init", "libmpi.so.40"), ("xmlParse", "libxml2.so.2")]), Some("main"));
        assert_eq!(own(&[("progress_engine", "libopen-pal.so.40"), poll]), None);
        assert_eq!(own(&[main, reduce, ("combine", "app")]), Some("combine"));
        assert_eq!(own(&[main, reduce, ("combine", "libsolver.so")]), Some("combine"));
    }
}

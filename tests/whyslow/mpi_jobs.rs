//! Building and launching MPI programs in a sandbox.

use std::path::Path;

use crate::sandbox::{Sandbox, skip};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mpi {
    OpenMpi,
    Mpich,
}

impl Mpi {
    /// Those that are installed.
    pub(crate) fn available() -> Vec<Self> {
        [Self::OpenMpi, Self::Mpich].into_iter().filter(|mpi| mpi.is_available()).collect()
    }

    /// If it is not, the test is said to be skipped.
    pub(crate) fn is_available(self) -> bool {
        let is_installed = Path::new("/usr/bin").join(self.tool("mpicc")).exists();
        if !is_installed {
            skip(&format!("{} is not installed", self.tool("mpicc")), false);
        }
        is_installed
    }

    /// Debian's name for `mpicc`, `mpif90` or `mpirun`.
    pub(crate) fn tool(self, name: &str) -> String {
        format!("{name}.{}", if self == Self::OpenMpi { "openmpi" } else { "mpich" })
    }

    /// Builds `source`, a C or Fortran file in `tests/programs`, as the program that its stem names.
    #[track_caller]
    pub(crate) fn build(self, sandbox: &Sandbox, source: &str, flags: &str) {
        let (program, extension) = source.rsplit_once('.').unwrap();
        // The user may not be able to read the originals.
        for file in [source, "common.h"] {
            let original = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(file);
            std::fs::copy(original, sandbox.path(file)).unwrap();
        }
        let compiler = self.tool(if extension == "c" { "mpicc" } else { "mpif90" });
        sandbox.check(&format!("{compiler} -O2 -g -pthread -o {program} {source} {flags}"));
    }

    /// The words that go before a program. The machine may have fewer processors than `ranks`.
    pub(crate) fn launcher(self, ranks: u32) -> String {
        let options = if self == Self::OpenMpi { " --oversubscribe" } else { "" };
        format!("{}{options} -n {ranks}", self.tool("mpirun"))
    }
}

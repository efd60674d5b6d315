//! Files that are read again and again, kept open as far as the limit on descriptors allows.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A number of descriptors that may still be held open.
#[derive(Clone)]
pub(crate) struct Allowance(Arc<AtomicUsize>);

/// The right to hold one descriptor, given back when dropped.
pub(crate) struct Permit(Allowance);

impl Allowance {
    pub(crate) fn new(descriptors: usize) -> Self {
        Self(Arc::new(descriptors.into()))
    }

    pub(crate) fn permit(&self) -> Option<Permit> {
        self.0.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).ok().map(|_| Permit(self.clone()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Relaxed);
    }
}

/// A short file of `/proc`. Opening one costs several times as much as reading it.
#[derive(Default)]
pub(crate) struct KeptFile(Option<(File, Permit)>);

impl KeptFile {
    pub(crate) fn read<'a>(
        &mut self,
        path: impl FnOnce() -> String,
        allowance: &Allowance,
        buffer: &'a mut [u8],
    ) -> io::Result<&'a [u8]> {
        let length = match &self.0 {
            Some((file, _)) => file.read_at(buffer, 0)?,
            None => {
                let file = File::open(path())?;
                let length = file.read_at(buffer, 0)?;
                self.0 = allowance.permit().map(|permit| (file, permit));
                length
            }
        };
        Ok(&buffer[..length])
    }
}

/// Reads a whole file, without the calls that `fs::read` spends on a size that `/proc` does not know.
pub(crate) fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    const MOST: u64 = 16 << 20;
    let mut text = Vec::with_capacity(4096);
    File::open(path)?.take(MOST).read_to_end(&mut text)?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permits_run_out_and_come_back() {
        let allowance = Allowance::new(2);
        let held = [allowance.permit(), allowance.permit()];
        assert!(held.iter().all(Option::is_some));
        assert!(allowance.permit().is_none());
        drop(held);
        assert!(allowance.permit().is_some());
    }
}

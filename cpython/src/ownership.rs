//! Which frames are the job's own. Libraries count as runtime, so that their time goes to the line that called them.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    User,
    /// A script in a `bin` folder, which may do no more than start an installed package.
    Launcher,
    /// Given as text, by `-c` or to `exec`.
    Text,
    /// With the name of its module, as are the next.
    Installed(String),
    Standard(String),
}

impl Origin {
    pub(crate) fn of(file: &str) -> Self {
        let module = |path: &str| path.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".");
        let installed = file.rsplit_once("/site-packages/").or(file.rsplit_once("/dist-packages/"));
        let library = file.rsplit_once("/lib/python3.").or(file.rsplit_once("/lib64/python3."));
        let standard = library.and_then(|(_, rest)| rest.split_once('/'));
        if let Some(frozen) = file.strip_prefix("<frozen ") {
            Self::Standard(frozen.trim_end_matches('>').to_owned())
        } else if let Some((_, path)) = installed {
            Self::Installed(module(path))
        } else if let Some((_, path)) = standard {
            Self::Standard(module(path))
        } else if file.starts_with('<') {
            Self::Text
        } else if file.rsplit('/').nth(1) == Some("bin") {
            Self::Launcher
        } else {
            Self::User
        }
    }

    pub(crate) fn qualify(&self, name: &str) -> String {
        match self {
            Self::Installed(module) | Self::Standard(module) => format!("{module}.{name}"),
            _ => name.to_owned(),
        }
    }

    fn package(&self) -> Option<&str> {
        if let Self::Installed(module) = self { module.split('.').next() } else { None }
    }
}

/// For each frame of a stack, outermost first. With no code of the user's on it, the job is the package that was
/// started or, after `python -m`, the standard library.
pub(crate) fn are_own(origins: &[&Origin]) -> Vec<bool> {
    let is_text_own = origins.first() == Some(&&Origin::Text);
    let has_own = is_text_own || origins.contains(&&Origin::User);
    let package = origins.iter().find_map(|origin| origin.package()).filter(|_| !has_own);
    let is_run_module = matches!(origins.first(), Some(Origin::Standard(module)) if module == "runpy");
    let is_own = |origin: &&Origin| match origin {
        Origin::User | Origin::Launcher => true,
        Origin::Text => is_text_own,
        Origin::Installed(_) => origin.package() == package,
        Origin::Standard(module) => is_run_module && !has_own && package.is_none() && module != "runpy",
    };
    origins.iter().map(is_own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobs_own_code_is_the_users_or_else_what_was_started() {
        let (json, numpy) = ("/usr/lib/python3.11/json/__init__.py", "/v/lib/python3.9/site-packages/numpy/lib/io.py");
        let tool = "/usr/lib/python3/dist-packages/tool/main.py";
        let own = |files: &[&str]| {
            let origins: Vec<_> = files.iter().map(|file| Origin::of(file)).collect();
            are_own(&origins.iter().collect::<Vec<_>>())
        };
        assert_eq!(own(&["/w/job.py", numpy, json, "<string>"]), [true, false, false, false]);
        assert_eq!(own(&["/usr/bin/tool", tool, numpy, tool]), [true, true, false, true]);
        assert_eq!(own(&["<frozen runpy>", json]), [false, true]);
        assert_eq!(own(&["<string>", numpy]), [true, false]);
        assert_eq!(own(&["/usr/lib/python3.11/threading.py"]), [false]);
        assert_eq!([json, numpy].map(|file| Origin::of(file).qualify("load")), ["json.load", "numpy.lib.io.load"]);
    }
}

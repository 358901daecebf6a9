//! Changes to the environment, which `run` applies and `env` prints.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Error, Result};

/// A variable that is set to something.
pub fn inherited(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The same, as text.
pub fn inherited_text(name: &str) -> Option<String> {
    inherited(name).map(|value| value.to_string_lossy().into_owned())
}

/// The entries of a comma-separated variable.
pub fn inherited_list(name: &str) -> Vec<OsString> {
    let list = inherited(name).unwrap_or_default();
    let entries = list.as_bytes().split(|&byte| byte == b',').filter(|entry| !entry.is_empty());
    entries.map(|entry| OsStr::from_bytes(entry).to_owned()).collect()
}

/// The same, less those whose file name begins with `stem`.
pub fn inherited_list_without(name: &str, stem: &str) -> Vec<OsString> {
    let is_other = |entry: &OsString| {
        !Path::new(entry).file_name().is_some_and(|file| file.as_bytes().starts_with(stem.as_bytes()))
    };
    inherited_list(name).into_iter().filter(is_other).collect()
}

/// A path for one of Intel's comma-separated lists, which have no way to escape a comma.
pub fn list_entry(path: &Path) -> Result<OsString> {
    if path.as_os_str().as_bytes().contains(&b',') {
        return Err(Error::new(
            format!("Intel's loaders cannot be given a path with a comma in it: {path:?}"),
            "Move zeal to a folder that has none.",
        ));
    }
    Ok(path.into())
}

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

#[derive(Clone, Default)]
pub struct Environment {
    /// Values by name. `None` removes a variable.
    values: BTreeMap<&'static str, Option<OsString>>,
    /// What was put at the front of [`LIBRARY_PATH`].
    library_folder: Option<PathBuf>,
}

impl Environment {
    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.values.insert(name, Some(value.into()));
    }

    /// Keeps a value that the user set.
    pub fn set_default(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.set(name, inherited(name).unwrap_or_else(|| value.into()));
    }

    /// Sets a comma-separated list, or removes the variable if the list is empty.
    pub fn set_list(&mut self, name: &'static str, entries: impl IntoIterator<Item = OsString>) {
        let mut distinct = Vec::new();
        for entry in entries {
            if !distinct.contains(&entry) {
                distinct.push(entry);
            }
        }
        if !distinct.is_empty() {
            self.set(name, distinct.join(OsStr::new(",")));
        } else {
            self.remove(name);
        }
    }

    /// Has the dynamic linker search `folder` first, unless its path has a separator, which cannot be escaped.
    pub fn add_library_folder(&mut self, folder: PathBuf) {
        if folder.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte)) {
            return;
        }
        let theirs = inherited(LIBRARY_PATH);
        let others = theirs.iter().flat_map(env::split_paths).filter(|other| *other != folder);
        let list: Vec<OsString> = [folder.clone()].into_iter().chain(others).map(OsString::from).collect();
        self.set(LIBRARY_PATH, list.join(":".as_ref()));
        self.library_folder = Some(folder);
    }

    pub fn remove(&mut self, name: &'static str) {
        if env::var_os(name).is_some() {
            self.values.insert(name, None);
        } else {
            self.values.remove(name);
        }
    }

    /// Changes this process's environment. No library that starts threads may have been loaded yet.
    pub fn apply(&self) {
        for (name, value) in &self.values {
            // SAFETY: the process has one thread.
            unsafe {
                match value {
                    Some(value) => env::set_var(name, value),
                    None => env::remove_var(name),
                }
            }
        }
    }

    pub fn apply_to(&self, command: &mut Command) {
        for (name, value) in &self.values {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    /// Lines for a POSIX shell. They are bytes because paths need not be UTF-8.
    pub fn to_shell(&self) -> Vec<u8> {
        let line = |(name, value): (&&str, &Option<OsString>)| match value {
            Some(_) if *name == LIBRARY_PATH => {
                self.library_folder.iter().flat_map(|f| prepending(f)).collect()
            }
            Some(value) => [format!("export {name}=").as_bytes(), &quoted(value), b"\n"].concat(),
            None => format!("unset {name}\n").into_bytes(),
        };
        self.values.iter().flat_map(line).collect()
    }

    /// `NAME=VALUE`, or a name to remove, with a NUL after each.
    pub fn to_entries(&self) -> Vec<u8> {
        let entry = |(name, value): (&&str, &Option<OsString>)| match value {
            Some(value) => [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat(),
            None => [name.as_bytes(), b"\0"].concat(),
        };
        self.values.iter().flat_map(entry).collect()
    }
}

/// A line that adds to the library path of the shell that reads it, which may be a later job's and not this one.
fn prepending(folder: &Path) -> Vec<u8> {
    let line = r#"case "${LD_LIBRARY_PATH-}:" in FOLDER:*) ;; *) export LD_LIBRARY_PATH=FOLDER"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" ;; esac"#;
    let pieces: Vec<_> = line.split("FOLDER").map(str::as_bytes).collect();
    [pieces.join(&quoted(folder.as_os_str())[..]), b"\n".into()].concat()
}

fn quoted(value: &OsStr) -> Vec<u8> {
    let pieces: Vec<&[u8]> = value.as_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}

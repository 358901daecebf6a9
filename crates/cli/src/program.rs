//! The user's program: where it is, what its file says, and starting it.

use std::ffi::{CString, OsStr, OsString, c_int};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, ptr};

use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use elf::endian::NativeEndian;
use memchr::memmem;

use crate::error::{Error, Result};

// The statuses that shells give.
const NOT_EXECUTABLE: c_int = 126;
const NOT_FOUND: c_int = 127;

pub fn on_path(name: &OsStr) -> Option<PathBuf> {
    // What `execvp` searches when there is no PATH.
    let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// `PREFIX/lib`, for `PREFIX/bin/PROGRAM`.
pub fn lib_beside(program: &Path) -> Option<PathBuf> {
    Some(path::absolute(program).ok()?.ancestors().nth(2)?.join("lib"))
}

pub struct Program {
    path: PathBuf,
    command: Vec<OsString>,
}

impl Program {
    /// `command` is not empty.
    pub fn find(command: Vec<OsString>) -> Result<Self> {
        let name = &command[0];
        let path = if name.as_bytes().contains(&b'/') { Some(name.into()) } else { on_path(name) };
        match path.filter(|path| path.exists()) {
            Some(path) => Ok(Self { path, command }),
            None => {
                let advice = if Path::new(name).is_file() {
                    format!(
                        "It is not on PATH. For the file in this folder, write {:?}.",
                        Path::new(".").join(name)
                    )
                } else {
                    "Check its name. zeal's options go before `--`, and the program after it.".into()
                };
                Err(Error::new(format!("cannot find the program {name:?}"), advice).with_status(NOT_FOUND))
            }
        }
    }

    /// Where it may keep its libraries: its run path, and the `lib` of its prefix, as in a Python environment.
    pub fn library_folders(&self) -> Vec<PathBuf> {
        [DT_RUNPATH, DT_RPATH]
            .into_iter()
            .flat_map(|tag| self.run_path(tag))
            .chain(lib_beside(&self.path))
            .collect()
    }

    /// The library that it links whose name begins with `stem`, found in the dynamic linker's order.
    pub fn linked_library(&self, stem: &str, library_path: &[PathBuf]) -> Option<PathBuf> {
        let needed = Binary::open(&self.path)?.dynamic_strings(DT_NEEDED)?;
        let name = needed.iter().find(|name| name.as_bytes().starts_with(stem.as_bytes()))?;
        let after = self.run_path(DT_RUNPATH);
        let before = if after.is_empty() { self.run_path(DT_RPATH) } else { Vec::new() };
        let folders = before.iter().chain(library_path).chain(&after);
        path::absolute(folders.map(|folder| folder.join(name)).find(|file| file.exists())?).ok()
    }

    /// The folders in its `DT_RPATH` or `DT_RUNPATH`.
    fn run_path(&self, tag: i64) -> Vec<PathBuf> {
        let real = self.path.canonicalize().unwrap_or_default();
        let origin = real.parent().unwrap_or(&real);
        let lists =
            Binary::open(&real).and_then(|mut binary| binary.dynamic_strings(tag)).unwrap_or_default();
        let expand = |folder: PathBuf| {
            let relative = ["$ORIGIN", "${ORIGIN}"].iter().find_map(|name| folder.strip_prefix(name).ok());
            relative.map_or_else(|| folder.clone(), |rest| origin.join(rest))
        };
        lists.iter().flat_map(env::split_paths).map(expand).collect()
    }

    /// Whether its kernels were built with a sanitizer. Arguments count too, as in `gdb ./app`.
    pub fn is_sanitized(&self) -> bool {
        let files = [self.path.as_path()].into_iter().chain(self.command[1..].iter().map(Path::new));
        files.filter_map(Binary::open).any(|mut binary| binary.has_sanitized_kernels())
    }

    /// Replaces this process, so that the program has its streams, signals and exit status.
    pub fn become_it(self) -> Error {
        let words: Vec<CString> =
            self.command.iter().filter_map(|w| CString::new(w.as_bytes()).ok()).collect();
        let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
        // `Command::exec` would reset SIGPIPE.
        // SAFETY: a null-terminated list of C strings, of which there is at least one.
        unsafe { libc::execvp(pointers[0], pointers.as_ptr()) };
        self.cannot_run(&io::Error::last_os_error())
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command
    }

    pub fn cannot_run(&self, cause: &io::Error) -> Error {
        let (advice, status) = match cause.kind() {
            ErrorKind::NotFound => ("Its interpreter is missing: check its first line.", NOT_FOUND),
            _ => ("Check that it is a program, and that you may execute it (chmod +x).", NOT_EXECUTABLE),
        };
        Error::new(format!("cannot run {:?}: {cause}", self.path), advice).with_status(status)
    }
}

/// An ELF file, of which only the sections asked for are read.
pub struct Binary(ElfStream<NativeEndian, File>);

impl Binary {
    pub fn open(path: &Path) -> Option<Self> {
        // Opening a pipe would block, or eat the program's input.
        path.is_file().then(|| ElfStream::open_stream(File::open(path).ok()?).ok().map(Self))?
    }

    pub fn section(&mut self, name: &str) -> Option<&[u8]> {
        let header = *self.0.section_header_by_name(name).ok()??;
        Some(self.0.section_data(&header).ok()?.0)
    }

    /// The values of the dynamic section's entries with this tag.
    fn dynamic_strings(&mut self, tag: i64) -> Option<Vec<OsString>> {
        let entries: Vec<_> = self.0.dynamic().ok()??.iter().filter(|entry| entry.d_tag == tag).collect();
        let strings = self.section(".dynstr")?;
        let string_at = |offset: u64| strings.get(offset as usize..)?.split(|&byte| byte == 0).next();
        entries.iter().map(|entry| Some(OsStr::from_bytes(string_at(entry.d_val())?).into())).collect()
    }

    /// The compiler lists device images in `.tgtimg`, and gives instrumented ones the property `sanUsed`.
    fn has_sanitized_kernels(&mut self) -> bool {
        self.section(".tgtimg").is_some()
            && self.section(".rodata").is_some_and(|data| memmem::find(data, b"sanUsed\0").is_some())
    }
}

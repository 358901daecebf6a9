//! Lets a program that links the Level Zero loader itself find the one that zeal found.
//!
//! The loader's own folder must not go on `LD_LIBRARY_PATH`, because it may hold another SYCL runtime and other
//! versions of any library. A folder in the user's cache, which holds only links to the loader, goes there instead.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use level_zero::loader;

use crate::environment::inherited;
use crate::installation::TRACING_LAYER;

/// The loader looks for its layers in the folder through which it was opened, and some programs link them.
const LAYERS: [&str; 2] = ["libze_validation_layer.so.1", TRACING_LAYER];

/// zeal's folder in the user's cache.
pub fn cache() -> Option<PathBuf> {
    let user_cache =
        || inherited("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    path::absolute(inherited("ZEAL_CACHE").map(PathBuf::from).or_else(|| Some(user_cache()?.join("zeal")))?)
        .ok()
}

/// A folder of links to the loader in `folder` and its layers, unless the cache cannot be written.
pub fn to_loader(folder: &Path) -> Option<PathBuf> {
    let (folder, mut hasher) = (path::absolute(folder).ok()?, DefaultHasher::new());
    folder.hash(&mut hasher);
    let links = cache()?.join(format!("links/{:016x}", hasher.finish()));
    fs::create_dir_all(&links).ok()?;
    for name in LAYERS.into_iter().chain([loader::FILE_NAME]).filter(|name| folder.join(name).exists()) {
        // An earlier run, or another rank, may have made it.
        _ = symlink(folder.join(name), links.join(name));
    }
    links.join(loader::FILE_NAME).exists().then_some(links)
}

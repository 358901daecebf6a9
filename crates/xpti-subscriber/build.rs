fn main() {
    // XPTI unloads its subscribers before the process ends, and the timeline has a thread and an exit handler.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}

fn main() {
    // A client's `urLoaderTearDown` unloads the adapter, whose threads and handles may outlive that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}

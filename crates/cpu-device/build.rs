fn main() {
    // The worker threads outlive the loader's `dlclose`, so their code has to stay mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}

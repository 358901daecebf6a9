fn main() {
    // The worker threads outlive the loader's `dlclose`, so their code has to stay mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The library is also the program that compiles for it: see `opencl/compiler.rs`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--entry=zeal_cpu_compiler");
}

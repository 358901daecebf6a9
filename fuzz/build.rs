fn main() {
    // The adapter is instrumented too, and finds the fuzzer's hooks in the program.
    println!(
        "cargo::rustc-link-arg-bin=calls=-Wl,--export-dynamic-symbol=__sanitizer_cov_*,--export-dynamic-symbol=__sancov_*"
    );
}

//! Turns a Level Zero module's build flags into OpenCL's.

/// Keeps what changes the meaning or the debugging of a program. The rest tunes a GPU's compiler, and
/// would fail the build here.
pub fn translate(flags: &str) -> String {
    // Every other piece is inside quotes, and is the argument of an option such as `-igc_opts`.
    let words = flags.split(['\'', '"']).step_by(2).flat_map(str::split_whitespace);
    let kept = words.filter_map(|word| match word {
        "-ze-opt-disable" | "-ze-opt-level=0" | "-cl-opt-disable" => Some("-cl-opt-disable"),
        "-ze-fp32-correctly-rounded-divide-sqrt" => Some("-cl-fp32-correctly-rounded-divide-sqrt"),
        "-g" | "-cl-fast-relaxed-math" | "-cl-fp32-correctly-rounded-divide-sqrt" => Some(word),
        _ => None,
    });
    // Without a standard, atomics on generic pointers become OpenCL 1.2 functions that do not exist.
    ["-cl-std=CL3.0"].into_iter().chain(kept).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpu_options_and_their_quoted_arguments_are_dropped() {
        assert_eq!(
            translate("-ze-opt-level=2 -igc_opts 'A=1, -g' -ze-opt-disable -g"),
            "-cl-std=CL3.0 -cl-opt-disable -g"
        );
        assert_eq!(translate("-igc_opts 'never closed -g"), "-cl-std=CL3.0");
    }
}

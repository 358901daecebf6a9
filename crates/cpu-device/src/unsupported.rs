//! Names what a program asks for that the device cannot run, in place of a compiler's error or a wrong answer.

use std::ffi::CStr;
use std::sync::Once;

use ::spirv::Capability::{self, *};
use level_zero_sys::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;

use crate::Result;

/// What the OpenCL CPU runtime lacks, under the names that programmers know.
const FEATURES: &[(&[Capability], &str)] = &[
    (&[VectorComputeINTEL], "ESIMD"),
    (&[SubgroupMatrixMultiplyAccumulateINTEL], "XMX matrix instructions (DPAS)"),
    (
        &[Subgroup2DBlockIOINTEL, Subgroup2DBlockTransformINTEL, Subgroup2DBlockTransposeINTEL],
        "2D block loads and stores",
    ),
    (&[SubgroupImageMediaBlockIOINTEL], "media block loads and stores"),
    (&[SplitBarrierINTEL], "split barriers"),
    (&[BindlessImagesINTEL], "bindless images"),
];

fn refusal(feature: &str) -> String {
    format!("the CPU device cannot run kernels that use {feature}; they need a GPU")
}

/// The error is the build log.
pub fn check_capabilities(declared: &[Capability]) -> Result<(), String> {
    let found =
        FEATURES.iter().find(|(capabilities, _)| capabilities.iter().any(|one| declared.contains(one)));
    found.map_or(Ok(()), |(_, feature)| Err(refusal(feature)))
}

/// Begins a failed build's log with the name of any other capability, of which the runtime gives the number.
pub fn explain(log: String) -> String {
    let number =
        log.split_once("unsupported capability ").and_then(|(_, rest)| rest.split_whitespace().next());
    match number.and_then(|number| Capability::from_u32(number.parse().ok()?)) {
        Some(capability) => format!("{}\n{log}", refusal(&format!("the SPIR-V capability {capability:?}"))),
        None => log,
    }
}

/// Catches oneMKL's code for GPUs where [`crate::onemkl`] could not turn it off.
pub fn check_kernel(name: &CStr) -> Result {
    const ADVICE: &str = "use `zeal run --profile cpu`, or ZEAL_CPU_PROFILE=cpu";
    let name = name.to_string_lossy();
    if name.contains("6oneapi3mkl3gpu") && name.contains("potrf_kernel") {
        crate::say(format_args!(
            "oneMKL's Cholesky for GPUs would give a wrong answer on the CPU device: {ADVICE}"
        ));
        return Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    }
    if name.contains("bkd_write_twiddle_table") {
        static SAID: Once = Once::new();
        SAID.call_once(|| crate::say(format_args!("oneMKL's FFT for GPUs needs an OpenCL GPU: {ADVICE}")));
    }
    Ok(())
}

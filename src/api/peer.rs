//! `urUsmP2P*`.

use std::ffi::c_void;

use ur_sys::*;

use super::reply::{Reply, unknown_query};
use crate::abi::{Object, entry};
use crate::error::{Result, ensure};
use crate::object::Device;
use crate::object::usm::peers::Link;

/// # Safety
/// The handles are an entry point's own.
unsafe fn link(commandDevice: ur_device_handle_t, peerDevice: ur_device_handle_t) -> Result<Link> {
    // SAFETY: the caller's promise.
    let (accessor, owner) = unsafe {
        (Device::borrow_as(commandDevice, "commandDevice")?, Device::borrow_as(peerDevice, "peerDevice")?)
    };
    ensure!(accessor.platform == owner.platform, INVALID_DEVICE, "peerDevice is of another platform");
    Ok(Link { accessor: accessor.native, owner: owner.native })
}

unsafe extern "C" fn urUsmP2PEnablePeerAccessExp(
    commandDevice: ur_device_handle_t,
    peerDevice: ur_device_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { link(commandDevice, peerDevice) }?.enable())
}

unsafe extern "C" fn urUsmP2PDisablePeerAccessExp(
    commandDevice: ur_device_handle_t,
    peerDevice: ur_device_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { link(commandDevice, peerDevice) }?.disable())
}

unsafe extern "C" fn urUsmP2PPeerAccessGetInfoExp(
    commandDevice: ur_device_handle_t,
    peerDevice: ur_device_handle_t,
    propName: ur_exp_peer_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (Link { accessor, owner }, reply) =
            unsafe { (link(commandDevice, peerDevice)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        let answer = match propName {
            UR_EXP_PEER_INFO_UR_PEER_ACCESS_SUPPORT => accessor.can_access(owner)?,
            UR_EXP_PEER_INFO_UR_PEER_ATOMICS_SUPPORT => accessor.has_atomics_on(owner)?,
            _ => return Err(unknown_query(propName)),
        };
        reply.value::<i32>(answer.into())
    })
}

entries! {
    urUsmP2PEnablePeerAccessExp;
    urUsmP2PDisablePeerAccessExp;
    urUsmP2PPeerAccessGetInfoExp;
}

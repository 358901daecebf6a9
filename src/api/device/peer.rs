//! `urUsmP2P*`.

use ur_sys::*;

use crate::abi::{Handle, Reply, unknown_query};
use crate::error::{Result, ensure};
use crate::object::Device;
use crate::object::usm::peers::Link;

entry_points!(
    fn urUsmP2PEnablePeerAccessExp(
        commandDevice: &Handle<Device>,
        peerDevice: &Handle<Device>,
    ) -> Result<()> {
        link(commandDevice, peerDevice)?.enable()
    }

    fn urUsmP2PDisablePeerAccessExp(
        commandDevice: &Handle<Device>,
        peerDevice: &Handle<Device>,
    ) -> Result<()> {
        link(commandDevice, peerDevice)?.disable()
    }

    fn urUsmP2PPeerAccessGetInfoExp(
        commandDevice: &Handle<Device>,
        peerDevice: &Handle<Device>,
        propName: ur_exp_peer_info_t,
        reply: Reply,
    ) -> Result<()> {
        let Link { accessor, owner } = link(commandDevice, peerDevice)?;
        let answer = match propName {
            UR_EXP_PEER_INFO_UR_PEER_ACCESS_SUPPORT => accessor.can_access(owner)?,
            UR_EXP_PEER_INFO_UR_PEER_ATOMICS_SUPPORT => accessor.has_atomics_on(owner)?,
            _ => return Err(unknown_query(propName)),
        };
        reply.value::<i32>(answer.into())
    }
);

fn link(accessor: &Device, owner: &Device) -> Result<Link> {
    ensure!(accessor.platform == owner.platform, INVALID_DEVICE, "peerDevice is of another platform");
    Ok(Link { accessor: accessor.native, owner: owner.native })
}

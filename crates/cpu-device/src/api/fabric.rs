//! The fabric between devices, which libraries such as oneCCL ask about. Each device and each tile is a vertex.
//! There are no edges, as between cards that have no Xe Link.

use std::sync::LazyLock;

use super::prelude::*;
use crate::object::device::ROOTS;
use crate::object::object;

pub struct Vertex(&'static Handle<Device>);
object!(Vertex, _ze_fabric_vertex_handle_t, FabricVertex);

/// For each card, the vertex of its root device and then those of its tiles.
static VERTICES: LazyLock<Vec<Vec<Handle<Vertex>>>> = LazyLock::new(|| {
    let devices = |root: &'static Handle<Device>| [root].into_iter().chain(root.tiles());
    ROOTS.iter().map(|root| devices(root).map(|device| Handle::create(Vertex(device))).collect()).collect()
});

fn vertex_of(device: &Device) -> ze_fabric_vertex_handle_t {
    VERTICES[device.card.index as usize][device.tile.map_or(0, |tile| tile as usize + 1)].raw()
}

pub fn zeDeviceGetFabricVertexExp(device: Handle<Device>, out: &mut ze_fabric_vertex_handle_t) -> Result {
    give(out, vertex_of(&device))
}

pub fn zeFabricVertexGetExp(
    _: Handle<Driver>,
    count: &mut u32,
    out: Array<ze_fabric_vertex_handle_t>,
) -> Result {
    out.fill(count, &ROOTS, |place, root| *place = vertex_of(root))
}

pub fn zeFabricVertexGetSubVerticesExp(
    vertex: Handle<Vertex>,
    count: &mut u32,
    out: Array<ze_fabric_vertex_handle_t>,
) -> Result {
    out.fill(count, vertex.0.tiles(), |place, tile| *place = vertex_of(tile))
}

pub fn zeFabricVertexGetPropertiesExp(
    vertex: Handle<Vertex>,
    out: &mut ze_fabric_vertex_exp_properties_t,
) -> Result {
    let (device, mut pci) = (vertex.0, ze_pci_ext_properties_t::default());
    super::zeDevicePciGetPropertiesExt(Handle::check(device.raw())?, &mut pci)?;
    let ze_pci_address_ext_t { domain, bus, device: slot, function } = pci.address;
    out.address = ze_fabric_vertex_pci_exp_address_t { domain, bus, device: slot, function };
    out.type_ = device.tile.map_or(ZE_FABRIC_VERTEX_EXP_TYPE_DEVICE, |_| ZE_FABRIC_VERTEX_EXP_TYPE_SUBDEVICE);
    (out.uuid.id, out.remote) = (device.uuid(), 0);
    Ok(())
}

pub fn zeFabricVertexGetDeviceExp(vertex: Handle<Vertex>, device: &mut ze_device_handle_t) -> Result {
    give(device, vertex.0.raw())
}

pub fn zeFabricEdgeGetExp(
    _: Handle<Vertex>,
    _: Handle<Vertex>,
    count: &mut u32,
    _: Array<ze_fabric_edge_handle_t>,
) -> Result {
    give(count, 0)
}

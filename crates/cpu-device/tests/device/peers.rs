//! One device's memory has to be resident on the peer that reaches it.

use crate::rig::*;

const FOLLOWERS: &str = "
    typedef struct { global uint *data; } Holder;
    kernel void in_value(Holder holder) { *holder.data += 1; }
    kernel void in_memory(global ulong *table) { *(global uint *)table[1] += 1; }
";

#[test]
fn every_way_to_reach_a_peers_memory_needs_it_resident() {
    device().devices(2, true).check(|rig| {
        let (peer, data) = (rig.on(1), rig.words([0]));
        let (list, module, own) = (peer.list(), peer.module(FOLLOWERS), peer.words([0]));
        let table = peer.words([0, 0, data.0 as u32, (data.0 as usize >> 32) as u32]);
        let follow = |name, argument| {
            let kernel = Kernel::of(module, name).indirect(ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE);
            list.launch(kernel.with(0, argument), NO_EVENT, &[])
        };
        let recorded = peer.regular().launch(peer.add(data, 1), NO_EVENT, &[]).close();
        let ways: [&dyn Fn() -> List; 6] = [
            &|| list.launch(peer.add(data, 1), NO_EVENT, &[]),
            &|| list.copy(own, data, &[]),
            &|| list.store(data, 0, NO_EVENT),
            &|| list.run(recorded, NO_EVENT),
            &|| follow("in_value", data),
            &|| follow("in_memory", table),
        ];
        ways.iter().for_each(|way| breaks("peer-residency", || way().finish()));
        ok!(zeContextMakeMemoryResident(rig.context, peer.device, data.0, 4));
        ways.iter().for_each(|way| way().finish());
        assert_eq!(data.get(), [3]);
        ok!(zeContextEvictMemory(rig.context, peer.device, data.0, 4));
        breaks("peer-residency", || ways[0]().finish());
    });
}

#[test]
fn a_peer_can_be_given_mapped_physical_memory_but_cannot_follow_a_pointer_to_it() {
    device().devices(2, true).check(|rig| {
        let (peer, size, access) = (rig.on(1), 64 << 10, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE);
        let mut desc = with!(ze_physical_mem_desc_t, ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, size: size);
        let physical = get!(zePhysicalMemCreate(rig.context, rig.device, &mut desc));
        let start = get!(zeVirtualMemReserve(rig.context, std::ptr::null(), size));
        ok!(zeVirtualMemMap(rig.context, start, size, physical, 0, access));
        ok!(zeContextMakeMemoryResident(rig.context, peer.device, start, size));
        let (list, data) = (peer.list(), Words(start));
        list.launch(peer.add(data, 1), NO_EVENT, &[]).finish();
        let kernel =
            Kernel::of(peer.module(FOLLOWERS), "in_value").indirect(ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE);
        breaks("peer-residency", || list.launch(kernel.with(0, data), NO_EVENT, &[]).finish());
    });
}

#[test]
fn the_bytes_that_are_resident_on_each_peer_are_counted() {
    device().noop().devices(2, true).check(|rig| {
        let (data, bytes) =
            (rig.words([0; 8]), || ["peer_bytes:0", "peer_bytes:1"].map(|it| Control.counter(it)));
        ok!(zeContextMakeMemoryResident(rig.context, rig.device, data.0, 32));
        assert_eq!(bytes(), [0, 0]);
        ok!(zeContextMakeMemoryResident(rig.context, rig.on(1).device, data.0, 32));
        assert_eq!(bytes(), [0, 32]);
        ok!(zeMemFree(rig.context, data.0));
        assert_eq!(bytes(), [0, 0]);
    });
}

#[test]
fn devices_and_their_tiles_are_the_vertices_of_a_fabric_with_no_edges() {
    device().noop().profile(Profile::Max).devices(2, true).check(|rig| {
        let roots = all(|count, out| ze!(zeFabricVertexGetExp(rig.driver, count, out)));
        assert_eq!(roots, [0, 1].map(|index| get!(zeDeviceGetFabricVertexExp(rig.on(index).device))));
        let below = all(|count, out| ze!(zeFabricVertexGetSubVerticesExp(roots[0], count, out)));
        let tiles: Vec<_> = below.iter().map(|&vertex| get!(zeFabricVertexGetDeviceExp(vertex))).collect();
        assert_eq!(tiles, all(|count, out| ze!(zeDeviceGetSubDevices(rig.device, count, out))));
        let about = get!(zeFabricVertexGetPropertiesExp(roots[0]));
        assert_eq!(
            (about.type_, about.uuid.id),
            (ZE_FABRIC_VERTEX_EXP_TYPE_DEVICE, rig.properties().uuid.id)
        );
        assert_eq!(all(|count, out| ze!(zeFabricEdgeGetExp(roots[0], roots[1], count, out))), []);
    });
}

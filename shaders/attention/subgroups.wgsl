// tiles_pool of tiles.wgsl for adapters with subgroups. The maximum, which each tile needs, takes shuffles and no
// barrier where the lanes of a row share a subgroup.

fn tiles_pool_in_subgroups(lane: u32, values: PerRow, is_max: bool) -> PerRow {
    if !is_max || subgroup_lanes < ACROSS {
        return tiles_pool(lane, values, is_max);
    }
    var pooled = vec4(values[0], values[1], values[2], values[3]);
    for (var reach = ACROSS / 2u; reach > 0u; reach >>= 1u) {
        pooled = max(pooled, subgroupShuffleXor(pooled, reach));
    }
    return PerRow(pooled.x, pooled.y, pooled.z, pooled.w);
}

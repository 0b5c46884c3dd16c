// Overlap-add. An invocation owns one sample, and sums the frames that cover it, latest first. Where those are too many
// for one loop, each pass adds `params.run` of them to what the passes before it stored.
fn overlap_add(thread: u32) {
    let place = divide(thread, params.samples);
    let hop = params.hop.x;
    let latest = min(divide(place.y, params.hop).x, params.frames - 1u);
    let earliest = divide(max(place.y + hop, params.width) - params.width, params.hop).x;
    var sum = 0.0;
    if params.done > 0u {
        sum = load_y(thread);
    }
    let end = min(latest + 1u - min(earliest, latest + 1u), params.done + params.run);
    for (var back = params.done; back < end; back++) {
        let frame = latest - back;
        sum += load_x((place.x * params.frames + frame) * params.width + place.y - frame * hop);
    }
    store_y(thread, sum);
}

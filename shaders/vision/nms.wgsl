// Greedy non-maximum suppression of lists of boxes that are sorted by score, a block of BLOCK_BOXES at a time.
// Only the pairs within a block have a bit matrix, so memory is linear. A block is settled in order, however long its
// chains of suppression are, and its survivors then suppress all later boxes in parallel.

const BLOCK_WORDS = BLOCK_BOXES / 32u;

fn list_box(list: u32, at: u32) -> vec4<f32> {
    return load4_boxes(4u * (list * params.count + at));
}

fn boxes_clash(a: vec4<f32>, b: vec4<f32>) -> bool {
    return gt_f32(box_overlap(a, b, true), params.threshold) == 1u;
}

// clashes[list, word, box]: which boxes of that word of its block come before the box and clash with it.
fn mark_clashes(thread: u32) {
    let at = divide(thread, params.boxes_per_list);
    let word = divide(at.x, params.words);
    let own = list_box(word.x, at.y);
    let first = (at.y & ~(BLOCK_BOXES - 1u)) + 32u * word.y;
    var bits = 0u;
    for (var other = first; other < min(first + 32u, at.y); other++) {
        bits |= u32(boxes_clash(list_box(word.x, other), own)) << (other & 31u);
    }
    store_clashes(thread, bits);
}

var<workgroup> settled_words: array<u32, BLOCK_WORDS>;
// For each box of the word at hand: (whether earlier words leave it, its clashes within the word).
var<workgroup> contenders: array<vec2<u32>, 32>;

// A group of 32 lanes owns the block of one list. It lists the survivors in kept[list, word].
fn settle_block(list: u32, lane: u32) {
    for (var word = 0u; word < params.words.x; word++) {
        let at = params.start + 32u * word + lane;
        // Lanes past the end repeat the last box. FXC would take `word` for divergent if a branch held this loop.
        let inside = min(at, params.count - 1u);
        let row = list * params.words.x * params.count + inside;
        var suppressors = 0u;
        for (var earlier = 0u; earlier < word; earlier++) {
            suppressors |= load_clashes(row + earlier * params.count) & settled_words[earlier];
        }
        let is_left = select(0u, load_alive(list * params.count + inside), (suppressors == 0u) & (at < params.count));
        contenders[lane] = vec2(is_left, load_clashes(row + word * params.count));
        workgroupBarrier();
        var survivors = 0u;
        for (var k = 0u; k < 32u; k++) {
            survivors |= select(0u, contenders[k].x << k, (contenders[k].y & survivors) == 0u);
        }
        if at < params.count {
            store_alive(list * params.count + at, (survivors >> lane) & 1u);
        }
        if lane == 0u {
            settled_words[word] = survivors;
            store_kept(list * params.words.x + word, survivors);
        }
        workgroupBarrier();
    }
}

// Each invocation owns one box after the block.
fn suppress_later(thread: u32) {
    let later = divide(thread, params.later);
    let at = params.start + BLOCK_BOXES + later.y;
    if load_alive(later.x * params.count + at) == 0u {
        return;
    }
    let own = list_box(later.x, at);
    for (var word = 0u; word < BLOCK_WORDS; word++) {
        for (var bits = load_kept(later.x * BLOCK_WORDS + word); bits != 0u; bits &= bits - 1u) {
            if boxes_clash(list_box(later.x, params.start + 32u * word + firstTrailingBit(bits)), own) {
                store_alive(later.x * params.count + at, 0u);
                return;
            }
        }
    }
}

"""The README's chart: two bars for each workload, on a logarithmic axis that starts from a tie."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 640, 190, 590, 82, 27
OWN, HARDWARE, INK, FAINT, GRID = "#2a78c2", "#d9730d", "#1f2328", "#59636e", "#e2e6ea"


def text(x: float, y: float, content: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{escape(content)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="10" fill="{colour}"/>'


def draw(ratios: dict[str, float], hardware: dict[str, float], title: str, subtitle: str) -> str:
    every = [*ratios.values(), *hardware.values()]
    low = min(math.floor(math.log2(min(every))), 0)
    high = max(math.ceil(math.log2(max(every))), 1)
    bottom = TOP + ROW * len(ratios)
    faint = f' fill="{FAINT}" font-size="11"'

    def x_of(octaves: float) -> float:
        return LEFT + (RIGHT - LEFT) * (octaves - low) / (high - low)

    parts = [
        # Its own background keeps it legible on a dark page.
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        text(16, 26, title, style=' font-size="15" font-weight="600"'),
        text(16, 44, subtitle, style=faint),
        bar(16, 55, 10, OWN),
        text(31, 64, "the adapter's own tiles", style=faint),
        bar(LEFT, 55, 10, HARDWARE),
        text(LEFT + 15, 64, "the hardware tiles that GPUs run", style=faint),
    ]
    step = math.ceil((high - low) / 8)
    for octave in (octave for octave in range(low, high + 1) if octave % step == 0):
        colour = GRID if octave else FAINT
        parts.append(f'<path d="M{x_of(octave):.1f} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(
            text(x_of(octave), bottom + 15, f"{2**octave}×" if octave >= 0 else f"1/{2**-octave}", "middle", faint)
        )
    for position, name in enumerate(sorted(ratios, key=ratios.__getitem__, reverse=True)):
        top = TOP + ROW * position
        parts.append(text(LEFT - 44, top + 15, name, "end"))
        for y, ratio, colour in [(top, ratios[name], OWN), (top + 11, hardware[name], HARDWARE)]:
            tie, end = x_of(0), x_of(math.log2(ratio))
            label_x, anchor = (end + 5, "start") if ratio >= 1 else (end - 5, "end")
            parts.append(bar(min(tie, end), y, abs(end - tie), colour))
            parts.append(text(label_x, y + 9, f"{ratio:.{1 if ratio >= 10 else 2}f}×", anchor, ' font-size="10"'))
    size = f'width="{WIDTH}" height="{bottom + 28}" viewBox="0 0 {WIDTH} {bottom + 28}"'
    font = f'font-family="system-ui, sans-serif" font-size="12" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font} role="img">', *parts, "</svg>\n"])

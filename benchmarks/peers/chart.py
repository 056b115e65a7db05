"""Bars of speed-ups on a logarithmic axis, as SVG."""

import math
from collections.abc import Mapping, Sequence

COLOURS = ("#8da9c4", "#13505b")
LABEL_WIDTH, PER_DOUBLING, BAR, ROW, TOP = 150, 80, 10, 28, 44


def speedup_chart(speedups: Mapping[str, Sequence[float]], modes: Sequence[str]) -> str:
    doublings = [math.log2(ratio) for ratios in speedups.values() for ratio in ratios]
    low, high = math.floor(min(0, *doublings)), math.ceil(max(2, *doublings))
    bottom = TOP + ROW * len(speedups)

    def x_of(ratio: float) -> float:
        return round(LABEL_WIDTH + PER_DOUBLING * (math.log2(ratio) - low), 1)

    def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 18, "Speed-up over the fastest peer:"),
    ]
    parts += [
        text(220 + 80 * k, 18, f"■ {mode}", colour=COLOURS[k]) for k, mode in enumerate(modes)
    ]
    for ratio in (2.0**power for power in range(low, high + 1)):
        shade = "#222" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x_of(ratio)} {TOP - 4}V{bottom}" stroke="{shade}"/>')
        parts.append(text(x_of(ratio), TOP - 8, f"{ratio:g}x", "middle"))
    for row, (name, ratios) in enumerate(speedups.items()):
        y = TOP + ROW * row
        parts.append(text(LABEL_WIDTH - 10, y + BAR + 4, name, "end"))
        for k, ratio in enumerate(ratios):
            line = f"M{x_of(1)} {y + BAR * k + BAR // 2}H{x_of(ratio)}"
            parts.append(f'<path d="{line}" stroke="{COLOURS[k]}" stroke-width="{BAR}"/>')
    size = f'width="{x_of(2**high) + 30}" height="{bottom + 6}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *parts, "</svg>", ""])

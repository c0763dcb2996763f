"""A scree plot as an SVG image, since Prefect's pages run no scripts."""

import math
from base64 import b64encode
from collections.abc import Sequence

_WIDTH, _HEIGHT = 640, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 620, 44, 290
_KEPT, _OTHER, _LINE = "#0072b2", "#b8c0c8", "#d55e00"
_MOST_LABELS = 20


def scree_url(shares: Sequence[float], n_kept: int) -> str:
    """A `data:` URL of bars for each component's share, and a line for their running total."""
    step = (_RIGHT - _LEFT) / len(shares)
    shapes = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>']
    for share in (0, 0.25, 0.5, 0.75, 1):
        shapes.append(f'<path d="M{_LEFT} {_y(share)}H{_RIGHT}" stroke="#e4e7ea"/>')
        shapes.append(_text(_LEFT - 24, _y(share) + 4, f"{share:.0%}"))
    total, points = 0.0, []
    for at, share in enumerate(shares):
        x, total = round(_LEFT + (at + 0.5) * step, 1), total + share
        bar = f'd="M{x} {_BOTTOM}V{_y(share)}" stroke-width="{min(0.7 * step, 60):.1f}"'
        shapes.append(f'<path {bar} stroke="{_KEPT if at < n_kept else _OTHER}"/>')
        shapes.append(f'<circle cx="{x}" cy="{_y(total)}" r="3" fill="{_LINE}"/>')
        points.append(f"{x},{_y(total)}")
        if at % math.ceil(len(shares) / _MOST_LABELS) == 0:
            shapes.append(_text(x, _BOTTOM + 18, str(at + 1)))
    shapes += [
        f'<polyline points="{" ".join(points)}" fill="none" stroke="{_LINE}" stroke-width="1.5"/>',
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 12, "Component"),
        _text(130, 24, "Share of the variance:"),
        _text(250, 24, "■ kept", _KEPT),
        _text(330, 24, "■ not kept", "#6e7781"),
        _text(430, 24, "● cumulative", _LINE),
    ]
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="13" '
        f'text-anchor="middle">{"".join(shapes)}</svg>'
    )
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


def _y(share: float) -> float:
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)


def _text(x: float, y: float, text: str, color: str = "#24292f") -> str:
    return f'<text x="{x}" y="{y}" fill="{color}">{text}</text>'

"""Prints results as Markdown: tables, and charts in Mermaid."""

import json

COLUMNS = ["Calls/s", "p50 ms", "p99 ms", "CPU µs/call", "Later CPU µs/call", "Peak MB"]


def heading(title, columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def figures(result):
    of_process = [
        result.microseconds_per_call(result.cpu_seconds),
        result.microseconds_per_call(result.later_cpu_seconds),
        result.peak_bytes / 1e6,
    ]
    return [
        f"{result.rate:,.0f}",
        f"{result.ms(50):.1f}",
        f"{result.ms(99):.1f}",
        *[f"{value:,.0f}" if value else "" for value in of_process],
    ]


def chart(title, bars):
    print("\n```mermaid\nxychart-beta horizontal")
    print(f'  title "{title}"')
    print(f"  x-axis {json.dumps(list(bars))}")
    print(f"  y-axis 0 --> {round(max(bars.values()) * 1.1)}")
    print(f"  bar {[round(value) for value in bars.values()]}")
    print("```")


def goals(title):
    heading(title, ["", "Measured", "Goal", ""])


def verdict(is_met):
    return "met" if is_met else "**missed**"


def at_least(what, value, goal):
    row(what, f"{value:.2f}", f"≥ {goal}", verdict(value >= goal))


def at_most(what, value, goal):
    row(what, f"{value:.2f}", f"≤ {goal}", verdict(value <= goal))

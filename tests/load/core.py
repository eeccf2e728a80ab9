"""The everyday calls, beside an empty handler and the obvious design."""

from tests.load import report, seed, targets
from tests.load.ghz import Case, compare

SCENARIOS = ["append", "window", "turn", "rendered", "hot", "mix"]


def spread(scenario, messages):
    """Aim a scenario at the conversations that a store of that size has."""
    if scenario == "hot":
        return {}
    return {"conversation_id": f"bench-{{{{randomInt 0 {messages // seed.LENGTH}}}}}"}


def stored(run, messages):
    return seed.sqlite_file(run.data, str(messages), seed.conversations(messages))


def bench(run):
    baseline_file = seed.baseline_file(run.data, run.messages)
    with (
        targets.memorystore(stored(run, run.messages)) as ours,
        targets.floor() as floor,
        targets.replay(ours) as replay,
        targets.baseline_server(baseline_file) as baseline,
    ):
        references = {"floor": floor, "replay": replay, "baseline": baseline}
        results = table(run, ours, {"append": references, "window": references})

    most = max(run.callers)
    rates = {
        f"{scenario}: {name}": result.rate
        for scenario in ("append", "window")
        for name, result in results.get((scenario, most), {}).items()
    }
    if rates:
        report.chart(f"Calls a second, {most} callers", rates)

    report.goals("Goals at 64 callers")
    for scenario, of_floor, of_baseline in ("append", 0.65, 2.5), ("window", 0.70, 3):
        if measured := results.get((scenario, 64)):
            rate = measured["MemoryStore"].rate
            report.at_least(f"{scenario} / floor", rate / measured["floor"].rate, of_floor)
            report.at_least(f"{scenario} / baseline", rate / measured["baseline"].rate, of_baseline)
    if measured := results.get(("append", 64)):
        ratio = measured["MemoryStore"].ms(99) / measured["baseline"].ms(99)
        report.at_most("append p99 / baseline's", ratio, 0.2)


def table(run, ours, references):
    report.heading("Calls", ["Scenario", "Callers", "Server", *report.COLUMNS])
    results = {}
    for callers in run.callers:
        for scenario in run.scenarios:
            servers = {"MemoryStore": ours, **references.get(scenario, {})}
            cases = {
                name: Case(target, scenario, callers, spread(scenario, run.messages))
                for name, target in servers.items()
            }
            results[scenario, callers] = compare(cases, **run.length)
            for name, result in results[scenario, callers].items():
                report.row(scenario, callers, name, *report.figures(result))
    return results

from prometheus_client.parser import text_string_to_metric_families

from tests.system.auth.harness import fetch


def metric(server, name, **labels):
    """Scrape a server, and return the value of one series."""
    families = text_string_to_metric_families(fetch(server, "/metrics").text)
    [value] = [
        sample.value
        for family in families
        for sample in family.samples
        if (sample.name, sample.labels) == (f"memorystore_{name}", labels)
    ]
    return value

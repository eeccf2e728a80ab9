"""What one large call, one greedy caller or one flooding tenant does to the others."""

from tests.load.isolation.large_calls import bench as bench_large_calls
from tests.load.isolation.memory import bench as bench_memory
from tests.load.isolation.tenants import bench as bench_tenants


def bench(run):
    for part in bench_large_calls, bench_memory, bench_tenants:
        part(run)

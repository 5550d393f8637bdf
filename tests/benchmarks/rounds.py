"""The method that all benchmarks share: interleaved rounds, and ratios taken within a round."""

import time
from statistics import median

ROUNDS = 10


def timed(work, *, repeat=1, clock=time.perf_counter):
    """A contender that gives the seconds of one `work()`. `time.process_time` measures CPU."""

    def measure():
        start = clock()
        for _ in range(repeat):
            work()
        return (clock() - start) / repeat

    return measure


def compare(title, contenders, *, rounds=ROUNDS, unit="ms", scale=1000):
    """Print each contender's median, and the median of its ratio to the first contender.

    A contender is a function that returns one measurement. One unmeasured round warms them up.
    """
    samples = {name: [] for name in contenders}
    for number in range(rounds + 1):
        for name, measure in list(contenders.items())[:: -1 if number % 2 else 1]:
            value = measure()
            if number:
                samples[name].append(value)
    baseline = next(iter(samples.values()))
    print(title)
    ratios = {}
    for name, values in samples.items():
        ratios[name] = median(value / base for value, base in zip(values, baseline, strict=True))
        print(
            f"  {name:<36}{median(values) * scale:>11.3f} {unit}{ratios[name]:>9.2f}x", flush=True
        )
    return ratios

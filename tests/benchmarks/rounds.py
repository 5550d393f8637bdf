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


def interleave(contenders, rounds=ROUNDS):
    """Each contender's measurements, one a round. One unmeasured round warms them up.

    A contender is a function that returns one measurement. Every other round runs in reverse.
    """
    samples = {name: [] for name in contenders}
    for number in range(rounds + 1):
        for name, measure in list(contenders.items())[:: -1 if number % 2 else 1]:
            value = measure()
            if number:
                samples[name].append(value)
    return samples


def ratios(samples):
    """The median of each contender's ratio to the first contender in the same round."""
    baseline = next(iter(samples.values()))
    return {
        name: median(value / base for value, base in zip(values, baseline, strict=True))
        for name, values in samples.items()
    }


def compare(title, contenders, *, rounds=ROUNDS, unit="ms", scale=1000):
    """Print each contender's median and its ratio, and return the ratios."""
    samples = interleave(contenders, rounds)
    print(title)
    found = ratios(samples)
    for name, values in samples.items():
        print(f"  {name:<36}{median(values) * scale:>11.3f} {unit}{found[name]:>9.2f}x", flush=True)
    return found
